"""Parse a cell that holds IPython's syntax, keeping every line and column where it is."""

import ast
import re
import warnings

# Cell magics whose body is Python that runs in the user's namespace.
_PYTHON_MAGICS = {"time", "capture", "prun"}
_HEADER = re.compile(r"\s*%%(?P<name>\w+)(?P<arguments>[^\r\n]*)(?:\r\n|\r|\n|\Z)")
_MAGIC_LINE = re.compile(r"(?P<start>\s*(?:[\w.]+(?:, ?[\w.]+)*\s*=\s*)?)[!%]|\s*[\w.]+\?{1,2}\s*$")
_TIMED_LINE = re.compile(r"(\s*)%time ")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def split_lines(source: str) -> list[str]:
    """Lines with their ends, as Python counts them: `str.splitlines` breaks at more."""
    return _LINE.findall(source)


def parse(source: str) -> ast.Module | None:
    """The cell's Python, or None if it is another language or has a syntax error."""
    originals = split_lines(source)
    lines = list(originals)
    if header := _HEADER.match(source):
        if header["name"] not in _PYTHON_MAGICS:
            return None
        count = len(split_lines(header[0]))
        lines[:count] = ["\n"] * count
    # Only a line that Python rejects is a magic: "% 2" may continue an expression or a string.
    while True:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return ast.parse("".join(lines))
        except SyntaxError as error:
            if not _mask((error.lineno or 0) - 1, lines, originals):
                return None
        except (ValueError, RecursionError, MemoryError):
            return None


def as_plain_python(source: str) -> str:
    """The cell in a form that can stand in the middle of another, where no cell magic can."""
    header = _HEADER.match(source)
    if header is None:
        return source
    name, arguments, body = header["name"], header["arguments"].strip(), source[header.end() :]
    if name == "time" or (name == "capture" and not arguments):
        return body
    return f"get_ipython().run_cell_magic({name!r}, {arguments!r}, {body!r})"


def _mask(index: int, lines: list[str], originals: list[str]) -> bool:
    """Turn the magic on a line into Python. False if there is none left to turn."""
    if not 0 <= index < len(lines) or not (magic := _MAGIC_LINE.match(originals[index])):
        return False
    original = originals[index]
    if lines[index] == original and _TIMED_LINE.match(original):
        lines[index] = _TIMED_LINE.sub(r"\1None; ", original, count=1)  # the same width
        return True
    indent = original[: len(original) - len(original.lstrip())]
    masked = f"{magic['start'] or indent}print()\n"
    if lines[index] == masked:
        return False
    lines[index] = masked
    while originals[index].rstrip().endswith("\\") and index + 1 < len(lines):
        index += 1
        lines[index] = "\n"
    return True
