"""Find PyTorch losses that take class indices, and drop the last axis of their labels."""

import ast

from tpu_magic.errors.hlo import SHAPE
from tpu_magic.source import rewrite, syntax
from tpu_magic.source.code import Code
from tpu_magic.source.values import Array

# XLA compares the logits with the one-hot labels, so [N, C] meets [N, C, 1] for labels of [N, 1].
LOGITS_AGAINST_LABELS = (
    r"(?:Shapes must be equal rank, but are|Automatic shape inference not supported:) "
    rf"(?P<shapes>{SHAPE} and {SHAPE})"
)

_FUNCTIONS = r"torch\.nn\.functional\.(cross_entropy|nll_loss)"
_CLASSES = r"torch\.nn\.(modules\.(loss\.)?)?(CrossEntropyLoss|NLLLoss)"
_FLATTENING = {"squeeze", "squeeze_", "flatten", "ravel", "argmax"}


def failing_labels(code: Code) -> list[ast.expr]:
    """The label arguments of the losses on the line that raised."""
    return [labels for call in code.failing_calls() if (labels := _labels_of(code, call))]


def drop_last_axis(code: Code) -> list[rewrite.Splice]:
    """At the failing loss, and at the others, as in validation, unless theirs are flat already."""
    failing = failing_labels(code)
    calls = code.find(ast.Call, everywhere=True) if failing else []
    others = [
        labels
        for call in calls
        if (labels := _labels_of(code, call)) and not _is_flat(code, labels)
    ]
    return [
        splice
        for labels in {*failing, *others}
        for splice in rewrite.append(labels, ".squeeze(-1)")
    ]


def _labels_of(code: Code, call: ast.Call) -> ast.expr | None:
    labels = syntax.argument(call, "target", 1)
    return labels if labels and _is_class_loss(code, call.func) else None


def _is_class_loss(code: Code, callee: ast.expr, depth: int = 0) -> bool:
    if code.means(callee, _FUNCTIONS):
        return True
    match callee:
        case ast.Call(func=ast.Attribute(attr="to", value=moved)):
            return _is_class_loss(code, moved, depth + 1)
        case ast.Call(func=constructor):
            return code.means(constructor, _CLASSES)
    origins = [origin for origin in code.origins.of(callee) if origin is None or code.runs(origin)]
    return bool(origins) and all(
        origin and depth < 8 and _is_class_loss(code, origin, depth + 1) for origin in origins
    )


def _is_flat(code: Code, labels: ast.expr) -> bool:
    if isinstance(live := code.constants.live(labels), Array):
        return live.shape[1:] != (1,)
    return any(
        syntax.last_name(call.func) in _FLATTENING or ast.unparse(call).endswith("(-1)")
        for root in code.origins.roots(labels)
        for call in syntax.find(root, ast.Call)
    )
