"""Run an example notebook in a real kernel, take the first patch, and print what a user sees."""

import sys
import tempfile
import textwrap
from pathlib import Path

from tools.kernel import Kernel, example_cells, start_kernel
from tools.stacks import CHECKOUT

_SAVED_CARD = CHECKOUT / "build" / "card.html"


def walk_through(kernel: Kernel, cells: list[str]) -> bool:
    """True if a cell failed with a card, and its patch let the notebook go on."""
    for index, cell in enumerate(cells):
        reply = kernel.run(cell)
        if reply.errors:
            _show("This cell fails", cell)
            _show("The error begins", reply.errors[0][:500])
            if not reply.cards:
                return False
            _show("The card under it", reply.cards[0]["text/plain"])
            _SAVED_CARD.parent.mkdir(exist_ok=True)
            _SAVED_CARD.write_text(f"<meta charset=utf-8>{reply.cards[0]['text/html']}", "utf-8")
            return _patch_and_go_on(kernel, cells[index + 1])
    return False


def _patch_and_go_on(kernel: Kernel, next_cell: str) -> bool:
    patch_cell = kernel.run("%tpu_fix").next_input or ""
    _show("The cell that Insert patch cell inserts", patch_cell)
    replies = [kernel.run(patch_cell), kernel.run(next_cell)]
    errors = [error for reply in replies for error in reply.errors]
    _show("After running it", "\n".join(errors) or replies[1].printed or "No error.")
    print(f"\nThe card as a notebook shows it: {_SAVED_CARD}")
    return not errors


def _show(heading: str, body: str) -> None:
    print(f"\n== {heading}\n{textwrap.indent(body.rstrip(), '   ')}", flush=True)


def main(example: str, python: str) -> int:
    with (
        tempfile.TemporaryDirectory() as folder,
        start_kernel(Path(python), Path(folder)) as kernel,
    ):
        return 0 if walk_through(kernel, example_cells(example)) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
