"""Find the cell and line that a traceback's frame ran."""

import ast

from tpu_magic.errors.failure import Frame
from tpu_magic.source import syntax
from tpu_magic.source.notebook import Cell, Notebook


def locate(frame: Frame, notebook: Notebook) -> tuple[Cell, int] | None:
    """Match by content: file names differ between kernels, and %%time has none."""
    if frame.in_library:
        return None
    for cell in reversed(notebook.cells[: notebook.failed_index + 1]):
        line = frame.line + _uncounted_lines(cell)
        if 0 < line <= len(cell.lines) and _ran(frame, cell, line):
            return cell, line
    return None


def _uncounted_lines(cell: Cell) -> int:
    """IPython numbers lines from the first that is neither blank nor a cell magic."""
    is_code = (line.strip() and not line.startswith("%%") for line in cell.lines)
    return next((index for index, found in enumerate(is_code) if found), 0)


def _ran(frame: Frame, cell: Cell, line: int) -> bool:
    if frame.code:
        return cell.lines[line - 1].split() == frame.code.split()
    if not cell.source.lstrip().startswith("%%"):
        return False
    return frame.function == "<module>" or any(
        function.name == frame.function and function.lineno <= line <= syntax.end(function)[0]
        for function in syntax.find(cell.tree, ast.FunctionDef)
    )
