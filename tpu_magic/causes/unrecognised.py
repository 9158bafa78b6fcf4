"""A TPU or XLA failure that tpu-magic has no explanation for.

The card shows the one informative line out of the repeated noise, and gives no advice.
"""

import re

from tpu_magic.case import Case
from tpu_magic.cause import Cause
from tpu_magic.errors.failure import Failure
from tpu_magic.findings import Finding
from tpu_magic.prose import shortened

cause = Cause(
    "unrecognised",
    __doc__,
    why="tpu-magic does not know this error, so it gives no advice. The line above is the one to "
    "search for.",
    is_last_resort=True,
)

_WRAPPERS = re.compile(
    r"Exception in device=\S+|\(\d+\) |\{\{function_node \S+|From /job:\S+|\[Op:\S+"
    r"|\d+ root error\(s\) found\.|Compilation failure:|Bad StatusOr access:"
    r"|Traceback \(most recent call last\):?"
)
# These only say that the line before them was fatal.
_AFTERWORDS = ("TPU compilation failed", "tf2xla conversion failed")
_ERROR_LINE = re.compile(r"[\w.]{0,200}(?:Error|Exception): ")


@cause.on_error(
    r"Compilation failure: ",
    r"\b(?:Xla|Jax)RuntimeError: (?!RESOURCE_EXHAUSTED: Out of memory)",
    needs_tpu=True,
)
@cause.on_error(
    r"XLA:TPU compile|\}\} Compilation failure: |Mosaic failed to compile|not supported on TPU",
    r"Exception in device=TPU:\d+: (?:\S+ : Check failed|[A-Z_]{7,}: )",
    r"Error: (?:Unable to initialize backend 'tpu'|Bad StatusOr access: .{0,200}\bTPU)",
    r"torch_xla/csrc/\S{1,100} ?:? Check failed|RET_CHECK failure \(\S{0,100}\bxla/",
    *_AFTERWORDS,
)
def _unknown_failure(case: Case, match: re.Match[str]) -> Finding:
    line = shortened(_informative_line(case.failure, match), 300).replace("`", "'")
    return cause.finding(f"XLA failed with: {line}", where=case.code.locate_failure())


def _informative_line(failure: Failure, match: re.Match[str]) -> str:
    """The matched line or, if that is only a wrapper, the error line nearest the end."""
    quoted = failure.quote(match)
    error_lines = [line for line in failure.lines if _ERROR_LINE.match(line)]
    for line in (quoted, *reversed(error_lines)):
        bare = " ".join(_WRAPPERS.sub("", line).split())
        if bare and not bare.endswith(":") and not bare.startswith(_AFTERWORDS):
            return bare
    return quoted
