import pytest

from tests.support.cases import finding_for, new_lines
from tpu_magic.machine.snapshot import Machine

ERROR = (
    "during context [hlo verifier]: Seen floating point types of different precisions in "
    "%batch-norm-training.14 = (f16[4,4,4,4]{3,2,1,0}, f16[4]{0}, f16[4]{0}) batch-norm-training("
    "%add.13, %p3.5, %p2.4), epsilon=1e-05, feature_index=1, but mixed precision is disallowed."
)
IMPORTS = "import os\nimport torch\nmodel = make()"
FLAG_ON = Machine(variables={"XLA_USE_BF16": "1"})


def test_both_types_are_named_with_where_they_came_from():
    flag = "os.environ['XLA_USE_BF16'] = '1'"

    finding = finding_for(ERROR, IMPORTS, flag, "model.half()", "model(x)", machine=FLAG_ON)

    assert finding.title == (
        "Two precisions met in `batch-norm-training`: "
        "float16 (from `.half()`) and bfloat16 (from `XLA_USE_BF16`)."
    )
    assert [place.code for place in finding.where] == ["model.half()", flag]
    assert [patch.restart for patch in finding.patches] == [False, True]


def test_an_export_that_did_nothing_is_not_blamed():
    cells = ["!export XLA_USE_BF16=1", "model.half()", "model(x)"]

    assert "XLA_USE_BF16" not in finding_for(ERROR, IMPORTS, *cells, machine=Machine()).title


@pytest.mark.parametrize(
    ("line", "patched"),
    [
        ("model(x.half())", "model(x.float())"),
        ("model(x.to(device, dtype=torch.half))", "model(x.to(device, dtype=torch.float32))"),
        ("model.bfloat16()(x.half())", "model.bfloat16()(x.bfloat16())"),
        (
            "with torch.autocast('xla', dtype=torch.float16): model(x)",
            "with torch.autocast('xla', dtype=torch.bfloat16): model(x)",
        ),
    ],
)
def test_float16_becomes_the_type_of_the_rest(line, patched):
    assert new_lines(finding_for(ERROR, IMPORTS, line, machine=FLAG_ON).patches[0]) == [patched]


def test_validation_in_a_later_cell_gets_the_same_type():
    finding = finding_for(ERROR, IMPORTS, "model.half()(x)", later=["model(valid.half())"])

    assert new_lines(finding.patches[0]) == ["model.float()(x)", "model(valid.float())"]


@pytest.mark.parametrize(
    "other_code",
    [
        "if DEVICE == 'GPU':\n    model.half()",
        "if DEVICE == 'TPU':\n    pass\nelse:\n    model.half()",
        "if torch.cuda.is_available():\n    model.half()",
        "USE_FP16 = False\nif USE_FP16:\n    model.half()",
        "import numpy as np\nx = np.fromfile(path, dtype=np.float16)",
        "x = raw.view(torch.float16)",
        "if not use_tpu and amp:\n    model.half()",
        "with torch.autocast('cuda', dtype=torch.float16):\n    model(x)",
    ],
)
def test_code_that_is_no_cast_or_does_not_run_is_left_alone(other_code):
    finding = finding_for(ERROR, IMPORTS, other_code, "model(x.half())")

    assert new_lines(finding.patches[0]) == ["model(x.float())"]


def test_a_mix_of_wide_types_gets_no_advice_about_16_bits():
    error = (
        "Seen floating point types of different precisions in %pad.1 = f64[4]{0} pad(f32[2]{0} %a, "
        "f64[] %b), padding=1_1, but mixed precision is disallowed."
    )

    finding = finding_for(error, IMPORTS, "model(x.half())")

    assert finding.title == "Two precisions met in `pad`: float64 and float32."
    assert finding.patches == ()


def test_a_keras_notebook_gets_no_pytorch_advice():
    finding = finding_for(ERROR, "import keras\nmodel = keras.Sequential()", "model.fit(x)")

    assert "mixed_bfloat16" in finding.patches[0].cell
