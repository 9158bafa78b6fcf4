"""Two floating-point types meet in one operation.

The error is `Seen floating point types of different precisions in ..., but mixed precision is
disallowed`. The card names the operation and both types, and the lines that brought each in.

The first patch turns every float16 into the type that the rest of the notebook uses. A branch that
runs only on a GPU is left alone. The failed compilation leaves torch_xla's tensors without values,
so the patch cell drops the last traceback and `Out`, and builds the model anew, with no restart.

If the notebook sets `XLA_USE_BF16`, a second patch turns that off as well. torch_xla reads it once,
so that one needs a restart.
"""

import re

from tpu_magic.case import Case
from tpu_magic.cause import Cause
from tpu_magic.errors.hlo import shapes_in
from tpu_magic.findings import Finding, Patch
from tpu_magic.patches import build, precision
from tpu_magic.patches.keras_source import KERAS
from tpu_magic.prose import listed

cause = Cause(
    "mixed-precision",
    __doc__,
    why="XLA needs the operands of an operation to have one floating-point type. A TPU's own "
    "16-bit type is bfloat16, not a GPU's float16. `XLA_USE_BF16=1` stores every float32 tensor "
    "as bfloat16 but leaves float16 alone, so any `.half()` then mixes the two.",
    link="https://github.com/pytorch/xla/blob/master/docs/source/perf/amp.md",
)

_ONE_PRECISION = build.template(
    "Use one precision throughout",
    """
    # Remove every .half() and torch.float16. If XLA_USE_BF16 is set, unset it and restart.
    model = model.float()
    with torch.autocast("xla", dtype=torch.bfloat16):  # for 16-bit speed on a TPU
        loss = ...
    """,
)
_KERAS_POLICY = build.template(
    "Use bfloat16, not float16",
    """
    # Before the model is built. If a layer still fails, give it dtype="float32".
    keras.mixed_precision.set_global_policy("mixed_bfloat16")
    """,
)


@cause.on_error(
    r"Seen floating point types of different precisions in "
    r"%?(?P<op>[A-Za-z-]{1,60})(?P<rest>.{0,600})"
)
def _types_met(case: Case, match: re.Match[str]) -> Finding:
    code = case.code
    instruction = match["rest"].partition("but mixed precision")[0]
    printed = [shape.element_type for shape in shapes_in(instruction)]
    types = list(dict.fromkeys(name for name in printed if "float" in name))
    casts = precision.casts(code)
    flag = _bfloat16_flag(case)

    origins = {cast.dtype: f"`{cast.spelling}`" for cast in reversed(casts)}
    if flag:
        origins["bfloat16"] = f"`{flag}`"
    if len(types) == 1:  # Recent versions print the result's type alone.
        types += [name for name in origins if name not in types][:1]
    if len(types) == 1 and types[0] in origins:
        types.append("float32")
    named = [f"{name} (from {origins[name]})" if name in origins else name for name in types]
    met = listed(named if len(named) > 1 else [*named, "another floating-point type"])

    settings = precision.flag_settings(code) if flag else []
    is_about_16_bits = bool({"float16", "bfloat16"} & set(types))
    return cause.finding(
        f"Two precisions met in `{match['op']}`: {met}.",
        (lambda: precision.one_precision(code, has_flag=bool(flag))) if is_about_16_bits else None,
        (lambda: precision.without_flag(code)) if settings else None,
        _template(case) if is_about_16_bits and not casts else None,
        where=code.locate(*(cast.node for cast in casts), *settings) or code.locate_failure(),
        detail=""
        if is_about_16_bits
        else "Cast the operands to one type. If they have one already, the framework made the "
        "mix, and a newer release may not.",
    )


def _template(case: Case) -> Patch:
    is_keras = case.code.calls(f"{KERAS}.+") or case.failure.search(r"\[Op:__inference_")
    return _KERAS_POLICY if is_keras else _ONE_PRECISION


def _bfloat16_flag(case: Case) -> str | None:
    """The variable that is on. A kernel's real environment counts, as `!export` does nothing."""
    if case.happened_here:
        variables = case.machine.variables
    else:
        variables = precision.variables_set_in(case.code)
    is_on = (name for name in precision.FLAGS if variables.get(name, "0") not in ("", "0", "false"))
    return next(is_on, None)
