import pytest

from tests.support.cases import finding_for, new_lines

CHANNEL = (
    "Asked to propagate a dynamic dimension from hlo convolution.108@{}@2 to hlo %all-reduce.114 "
    "= f32[3,3,<=3,4]{3,2,1,0} all-reduce(%convolution.108), which is not implemented."
)
SPATIAL = "Compilation failure: Dynamic Spatial Convolution is not supported"
BATCH = (
    "Compilation failure: Reshape's input dynamic dimension is decomposed into multiple output "
    "dynamic dimensions, but the constraint is ambiguous and XLA can't infer the output dimension "
    "%reshape.1 = f32[2,2,8,6,6,4]{5,4,3,2,1,0} reshape(f32[<=32,6,6,4]{3,2,1,0} %convolution.1)"
)
IMPORTS = "import tensorflow as tf\nSIZE = (32, 48)"
MODEL = "model = tf.keras.Sequential([tf.keras.Input((*SIZE, 3))])"
TRAIN = "train = files.map(load).batch(8)"
FIT = "model.fit(train)"


def with_loader(error, *body):
    loader = "\n    ".join(["def load(data):", *body, "return image"])
    return finding_for(error, IMPORTS, loader, TRAIN, MODEL, FIT)


@pytest.mark.parametrize(
    ("call", "patched"),
    [
        ("tf.image.decode_jpeg(data)", "tf.image.decode_jpeg(data, channels=3)"),
        ("tf.io.decode_png(data, 0)", "tf.io.decode_png(data, 3)"),
        (
            "tf.io.decode_image(data)",
            "tf.io.decode_image(data, channels=3, expand_animations=False)",
        ),
    ],
)
def test_an_unknown_channel_axis_gets_channels_and_no_drop_remainder(call, patched):
    finding = with_loader(CHANNEL, f"image = {call}")

    [patch] = finding.patches
    assert new_lines(patch) == [f"image = {patched}"]
    assert "`drop_remainder=True` cannot help" in finding.title


def test_grey_images_keep_their_one_channel():
    finding = with_loader(CHANNEL.replace("<=3", "<=1"), "image = tf.io.decode_png(data)")

    assert new_lines(finding.patches[0]) == ["image = tf.io.decode_png(data, channels=1)"]


def test_masks_are_not_given_three_channels():
    finding = with_loader(CHANNEL, "image = tf.io.decode_png(data)", "mask = tf.io.decode_png(m)")

    assert new_lines(finding.patches[0]) == ["image = tf.io.decode_png(data, channels=3)"]


def test_a_reader_shared_with_masks_is_left_alone():
    reader = "def read(path):\n    return tf.io.decode_png(path)"
    load = "def load(photo, mask_path):\n    return read(photo), read(mask_path)"

    finding = finding_for(CHANNEL, IMPORTS, reader, load, TRAIN, MODEL, FIT)

    assert finding.patches == ()
    assert "masks" in finding.withheld[0]


def test_the_users_own_decode_image_is_looked_into_not_called_differently():
    own = "def decode_image(data):\n    return tf.image.decode_jpeg(data)"
    load = "def load(data):\n    return decode_image(data)"

    finding = finding_for(CHANNEL, IMPORTS, own, load, TRAIN, MODEL, FIT)

    assert new_lines(finding.patches[0]) == ["return tf.image.decode_jpeg(data, channels=3)"]


def test_an_unknown_size_is_declared_as_the_models():
    finding = with_loader(SPATIAL, "image = tf.io.decode_png(data, 3)")

    assert new_lines(finding.patches[0]) == [
        "image = tf.ensure_shape(tf.io.decode_png(data, 3), [32, 48, 3])"
    ]


def test_the_size_is_not_guessed_when_the_images_are_cropped_later():
    finding = with_loader(SPATIAL, "image = tf.image.central_crop(tf.io.decode_png(data), share)")

    assert [patch.grade for patch in finding.patches] == ["template"]


def test_a_dense_layers_dynamic_first_axis_is_not_read_as_the_batch():
    error = CHANNEL.replace("convolution", "transpose").replace("3,3,<=3,4", "<=196,3")

    assert "Most often" in finding_for(error).title


def test_a_varying_batch_is_made_static_but_never_for_test_data():
    data = f"{TRAIN}\ntest = files.map(load).batch(8)"

    finding = finding_for(BATCH, IMPORTS, data, MODEL, f"{FIT}\nprint(test)")

    assert new_lines(finding.patches[0]) == [
        "train = files.map(load).batch(8, drop_remainder=True)"
    ]
    assert finding.patches[0].grade == "review"


@pytest.mark.parametrize(
    "cells",
    [
        ["rows = files.batch(8)", "model.predict(rows)  # raises"],
        ["rows = files.batch(8)", "scores = [strategy.run(forward, x) for x in rows]"],
        ["def get_dataset(files):\n    return files.batch(8)", "model.fit(get_dataset(files))"],
    ],
)
def test_rows_that_may_be_predicted_on_are_never_dropped(cells):
    finding = finding_for(BATCH, IMPORTS, MODEL, *cells)

    assert finding.patches == ()
    assert "test data" in finding.withheld[0]


def test_validation_keeps_its_rows_and_the_patch_says_so():
    fit = "model.fit(rows.batch(8), validation_data=others.batch(8))"

    [patch] = finding_for(BATCH, IMPORTS, MODEL, fit).patches

    assert new_lines(patch) == [fit.replace("8", "8, drop_remainder=True", 1)]
    assert "pad the data at cell [3], line 1" in patch.notes[1]


def test_a_target_is_taken_for_a_mask_whatever_its_name():
    load = (
        "def load(a, b):\n    p = tf.io.decode_png(a)\n    q = tf.io.decode_png(b)\n    return p, q"
    )

    finding = finding_for(CHANNEL, IMPORTS, load, TRAIN, MODEL, FIT)

    assert new_lines(finding.patches[0]) == ["p = tf.io.decode_png(a, channels=3)"]


@pytest.mark.parametrize(
    "image",
    [
        "tf.concat([tf.io.decode_png(plane) for plane in data], -1)",
        "tf.image.grayscale_to_rgb(tf.io.decode_png(data))",
    ],
)
def test_the_models_channels_are_not_forced_on_files_that_are_converted(image):
    assert with_loader(CHANNEL, f"image = {image}").patches[0].grade == "template"
