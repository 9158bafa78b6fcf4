"""One error as plain data. It holds no exception, frame or tensor."""

import re
from dataclasses import dataclass
from functools import cached_property

from tpu_magic.prose import shortened

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_EVIDENCE_LIMIT = 400


@dataclass(frozen=True)
class Frame:
    line: int
    code: str  # the line's text; empty where Python keeps none, as under %%time
    function: str = "<module>"
    in_library: bool = False


@dataclass(frozen=True)
class Failure:
    text: str
    frames: tuple[Frame, ...] = ()  # outermost first

    @cached_property
    def lines(self) -> list[str]:
        """The lines that are not blank, without colours and with single spaces."""
        plain = _COLOUR_CODE.sub("", self.text)
        return [" ".join(words) for line in plain.splitlines() if (words := line.split())]

    @cached_property
    def flat(self) -> str:
        """All on one line, so that patterns need not care where the text was wrapped."""
        return " ".join(self.lines)

    def search(self, pattern: str) -> re.Match[str] | None:
        return re.search(pattern, self.flat)

    def quote(self, match: re.Match[str]) -> str:
        """The lines that a match in `flat` touches or leads into, cut to a readable size."""
        offset, start = 0, 0
        for line in self.lines:
            if offset <= match.start():
                start = offset
            offset += len(line) + 1
            if offset > match.end() and not line.endswith(":"):
                break
        if match.start() - start > _EVIDENCE_LIMIT // 2:
            start = match.start()
        return shortened(self.flat[start : offset - 1], _EVIDENCE_LIMIT)
