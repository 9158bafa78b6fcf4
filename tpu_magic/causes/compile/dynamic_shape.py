"""An axis has no fixed size, and the compiled step needs one.

XLA prints such an axis as `<=N`. The cure depends on which axis it is, which tpu-magic takes from
the error and, in a kernel, from the dataset's `element_spec`.

| Axis | Patch |
|---|---|
| channel | `channels=` on the image decoder. Masks are left alone. |
| height or width | `tf.ensure_shape` with the model's input size, or a resize for you to fill in. |
| batch | `drop_remainder=True`, on training data only. |
"""

import re
from collections.abc import Sequence
from typing import Literal

from tpu_magic.case import Case
from tpu_magic.cause import Cause
from tpu_magic.errors.hlo import HloShape, shapes_in
from tpu_magic.findings import Finding
from tpu_magic.patches import static_batch, static_images
from tpu_magic.source.code import Code
from tpu_magic.source.values import Dataset

cause = Cause(
    "dynamic-shape",
    __doc__,
    why="A TPU runs programs that are compiled for fixed shapes. For an axis that the dataset "
    "leaves unknown, TensorFlow tells XLA only an upper bound, and some operations cannot work "
    "with that, among them the sum of gradients over the cores.",
    link="https://cloud.google.com/tpu/docs/troubleshooting/trouble-tf",
)

Axis = Literal["batch", "spatial", "channel"]
_IMAGE_AXES: tuple[Axis, ...] = ("batch", "spatial", "spatial", "channel")
_BY_SUSPICION: tuple[Axis, ...] = ("spatial", "channel", "batch")
_NOT_THE_BATCH = "This is not the batch axis, so `drop_remainder=True` cannot help."


@cause.on_error(r"Asked to propagate a dynamic dimension from hlo (?P<op>.{0,600})")
def _reached_gradient_sum(case: Case, match: re.Match[str]) -> Finding:
    # What is summed over the cores is a gradient, so this shape is a weight's, not the data's.
    weight = _dynamic_shape(match["op"])
    is_filter = weight and len(weight.sizes) == 4 and match["op"].lstrip("%").startswith("conv")
    if weight and is_filter and weight.dynamic_axes == (2,):  # height, width, in, out
        return _channel(case.code, weight.sizes[2])
    return _finding(case.code, None)


@cause.on_error(r"Dynamic Spatial Convolution is not supported")
@cause.on_error(r"variable shape in a non-batch dimension\. TPU models")
def _spatial_axis(case: Case, _: re.Match[str]) -> Finding:
    return _spatial(case.code)


@cause.on_error(r"op does not support bounded dynamic(?P<op>)", needs_tpu=True)
@cause.on_error(
    r"input dynamic dimension is decomposed into multiple output(?P<op>.{0,600})",
    r"Fail to proof the equality of two dimensions at compile time(?P<op>)",
    r"RET_CHECK failure \(\S{1,200}\) dynamic_reshape->(?P<op>)",
)
def _reached_operation(case: Case, match: re.Match[str]) -> Finding:
    data = _dynamic_shape(match["op"])
    return _finding(case.code, _axis_of(len(data.sizes), data.dynamic_axes) if data else None)


def _finding(code: Code, axis: Axis | None) -> Finding:
    match axis or _axis_in_datasets(code):
        case "channel":
            return _channel(code, None)
        case "spatial":
            return _spatial(code)
        case "batch":
            title = "Your batches have no fixed size, since the last one may be smaller."
        case None if static_images.decoders_without_channels(code):
            return _channel(code, None, hedge="probably ")
        case None:
            title = "An axis of your data has no fixed size. Most often that is the batch axis."
    where = code.locate(*static_batch.varying_batches(code)) or code.locate_failure()
    return cause.finding(title, lambda: static_batch.patch(code), where=where)


def _channel(code: Code, bound: int | None, hedge: str = "") -> Finding:
    known = f": XLA knows only that there are at most {bound}" if bound else ""
    return cause.finding(
        f"Your images {hedge}have no fixed number of channels{known}. {_NOT_THE_BATCH}",
        lambda: static_images.channels_patch(code, bound),
        where=code.locate(*static_images.decoders_without_channels(code)) or code.locate_failure(),
    )


def _spatial(code: Code) -> Finding:
    return cause.finding(
        f"Your inputs have no fixed height, width or length. {_NOT_THE_BATCH}",
        lambda: static_images.size_patch(code),
        where=code.locate(*static_images.decoders(code)) or code.locate_failure(),
    )


def _dynamic_shape(text: str) -> HloShape | None:
    return next((shape for shape in shapes_in(text) if shape.dynamic_axes), None)


def _axis_in_datasets(code: Code) -> Axis | None:
    datasets = [value for value in code.live_variables() if isinstance(value, Dataset)]
    # Only the last dataset is known to be batched; the ones before it are its stages.
    features = datasets[-1].shapes[0] if datasets and datasets[-1].shapes else ()
    return _axis_of(len(features), [axis for axis, size in enumerate(features) if size is None])


def _axis_of(rank: int, unknown: Sequence[int]) -> Axis | None:
    """An unknown batch is often harmless, so any other unknown axis is blamed first."""
    kinds = {_IMAGE_AXES[axis] if rank == 4 else "spatial" if axis else "batch" for axis in unknown}
    return next((kind for kind in _BY_SUSPICION if kind in kinds), None)
