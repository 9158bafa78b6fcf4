"""Turn splices, snippets and package pins into a `Patch`."""

import shlex
from collections.abc import Iterable, Sequence
from textwrap import dedent

from tpu_magic.findings import Edit, Grade, Patch
from tpu_magic.prose import listed
from tpu_magic.source import magics, rewrite
from tpu_magic.source.code import Code
from tpu_magic.source.notebook import Cell, cell_of
from tpu_magic.source.rerun import cells_to_rerun

_RESTART = 'print("Now restart the kernel, then run the notebook from the top.")'


class WithheldError(Exception):
    """A patch might be wrong here. The message tells the user why it is not offered."""


def template(title: str, snippet: str, *, restart: bool = False) -> Patch:
    return Patch(title=title, grade="template", cell=dedent(snippet).strip(), restart=restart)


def install(title: str, pip_arguments: Sequence[str], notes: Iterable[str] = ()) -> Patch:
    command = f"%pip install {shlex.join(pip_arguments)}"
    edit = Edit(before=None, after=command)
    return Patch(
        title=title,
        grade="review",
        cell=f"{command}\n{_RESTART}",
        edits=(edit,),
        rerun=(edit,),
        restart=True,
        notes=tuple(notes),
    )


def edited(
    code: Code,
    title: str,
    grade: Grade,
    splices: Sequence[rewrite.Splice],
    notes: Iterable[str] = (),
    *,
    restart: bool = False,
) -> Patch:
    edits = _edits(code, splices)
    changed = tuple(edit for edit in edits.values() if edit.after != edit.before)
    if restart:  # Nothing can usefully run in this kernel, so the cell only says what to do.
        rerun: tuple[Edit, ...] = ()
        cell = _restart_instructions(changed)
    else:
        steps = {step for splice in splices if (step := code.flow.step_of(splice.node))}
        cells = cells_to_rerun(code.flow, steps, code.failing_step)
        rerun = tuple(edits[cell] for cell in cells)
        cell = _joined(rerun)
        notes = [*notes, *_training_warning(code, cells[:-1])]
    return Patch(
        title=title,
        grade=grade,
        cell=cell,
        edits=changed,
        rerun=rerun,
        restart=restart,
        notes=tuple(notes),
    )


def _edits(code: Code, splices: Sequence[rewrite.Splice]) -> dict[Cell, Edit]:
    edits = {}
    for cell in code.notebook.cells:
        own = [splice for splice in splices if cell_of(splice.node) is cell]
        after = rewrite.apply(cell.source, own)
        if own and magics.parse(after) is None:
            raise WithheldError(f"The change to {cell.label} would not be valid Python.")
        edits[cell] = Edit(before=cell.source, after=after, cell=cell.label)
    return edits


def _joined(rerun: Sequence[Edit]) -> str:
    if len(rerun) == 1:
        return rerun[0].after
    return "\n\n".join(
        f"# {edit.cell}, {'unchanged' if edit.after == edit.before else 'patched'}\n"
        + magics.as_plain_python(edit.after).strip("\r\n")
        for edit in rerun
    )


def _restart_instructions(edits: Sequence[Edit]) -> str:
    lines = []
    for edit in edits:
        lines.append(f"# Replace {edit.cell} with:")
        lines += [f"#   {line.rstrip()}" for line in magics.split_lines(edit.after)]
    places = listed(edit.cell for edit in edits)
    advice = f"Replace {places} as above, restart the kernel, then run the notebook from the top."
    return "\n".join([*lines, f"print({advice!r})"])


def _training_warning(code: Code, cells: Sequence[Cell]) -> list[str]:
    labels = [step.cell.label for step in code.flow.steps if step.trains and step.cell in cells]
    if not labels:
        return []
    return [f"This runs the training in {listed(labels)} again. Save your weights first."]
