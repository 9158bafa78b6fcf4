"""Edits as splices into a cell's text, so that its comments and layout stay as they are."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass

from tpu_magic.source import syntax
from tpu_magic.source.notebook import Cell, cell_of

_PRIMARIES = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)


@dataclass(frozen=True)
class Splice:
    node: ast.AST  # what is being changed
    start: int
    end: int
    text: str


def text_of(node: ast.AST) -> str:
    start, end = _span(node)
    return cell_of(node).source[start:end]


def replace(node: ast.AST, text: str) -> list[Splice]:
    return [Splice(node, *_span(node), text)]


def wrap(node: ast.AST, before: str, after: str) -> list[Splice]:
    start, end = _span(node)
    return [Splice(node, start, start, before), Splice(node, end, end, after)]


def append(node: ast.expr, suffix: str) -> list[Splice]:
    """Add `.method()` to an expression, in brackets if it needs them."""
    return wrap(node, "", suffix) if isinstance(node, _PRIMARIES) else wrap(node, "(", f"){suffix}")


def rename_attribute(node: ast.Attribute, name: str) -> list[Splice]:
    _, end = _span(node)
    return [Splice(node, end - len(node.attr), end, name)]


def set_argument(
    call: ast.Call, name: str, value: str, position: int | None = None
) -> list[Splice]:
    if given := syntax.argument(call, name, position):
        return replace(given, value)
    if unpacked := [keyword.value for keyword in call.keywords if keyword.arg is None]:
        # The mapping may hold the name already, and a repeated keyword is a TypeError.
        return wrap(unpacked[-1], "dict(", f", {name}={value})")
    # Just after the last argument and its own brackets, before any trailing comma or comment.
    _, call_end = _span(call)
    arguments: list[ast.AST] = [*call.args, *call.keywords]
    if not arguments:
        return [Splice(call, call_end - 1, call_end - 1, f"{name}={value}")]
    _, offset = _span(max(arguments, key=syntax.start))
    offset += _through_closing_brackets(cell_of(call).source[offset : call_end - 1])
    return [Splice(call, offset, offset, f", {name}={value}")]


def insert_after(statement: ast.stmt, code: str) -> list[Splice]:
    """Add lines below a top-level statement and the comment at its end."""
    cell = cell_of(statement)
    last_line, _ = syntax.end(statement)
    line = cell.lines[last_line - 1].rstrip("\r\n")
    offset = _offset(cell, last_line, len(line.encode()))
    newline = "\r\n" if "\r\n" in cell.source else "\n"
    return [Splice(statement, offset, offset, f"\n{code}".replace("\n", newline))]


def apply(source: str, splices: Iterable[Splice]) -> str:
    distinct = dict.fromkeys((splice.start, splice.end, splice.text) for splice in splices)
    pieces, done = [], 0
    for start, end, text in sorted(distinct, key=lambda splice: splice[:2]):
        if start < done:
            raise ValueError(f"two edits overlap at {source[start:done]!r}")
        pieces += [source[done:start], text]
        done = end
    return "".join([*pieces, source[done:]])


def _through_closing_brackets(tail: str) -> int:
    length, in_comment = 0, False
    for index, character in enumerate(tail):
        in_comment = character == "#" or (in_comment and character not in "\r\n")
        if character == ")" and not in_comment:
            length = index + 1
    return length


def _span(node: ast.AST) -> tuple[int, int]:
    cell = cell_of(node)
    return _offset(cell, *syntax.start(node)), _offset(cell, *syntax.end(node))


def _offset(cell: Cell, line: int, column: int) -> int:
    """`ast` counts columns in UTF-8 bytes."""
    before = cell.lines[line - 1].encode()[:column].decode()
    return sum(map(len, cell.lines[: line - 1])) + len(before)
