"""Read an error that arrives as text: pasted, logged or saved in a notebook."""

import re

from tpu_magic.errors.failure import Failure, Frame

# IPython points at each frame's line: "----> 6 loss = criterion(out, y)".
_POINTED_LINE = re.compile(r"-{0,8}> ?(\d{1,9}) (.+)")


def failure_in(text: str) -> Failure:
    pointed = (_POINTED_LINE.fullmatch(line) for line in Failure(text).lines)
    return Failure(text, tuple(Frame(int(match[1]), match[2]) for match in pointed if match))
