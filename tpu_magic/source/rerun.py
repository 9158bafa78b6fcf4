"""Choose the cells to rerun after an edit, so that the kernel ends as a fresh run would."""

import ast
from collections.abc import Iterator

from tpu_magic.source.flow import Flow, Step
from tpu_magic.source.notebook import Cell


def cells_to_rerun(flow: Flow, edited: set[Step], failing: Step) -> list[Cell]:
    """In order, ending with the cell of `failing`, the statement that raised."""
    cells = {failing.cell, *(step.cell for step in edited)}
    while more := set(_also_needed(flow, cells, edited, failing)) - cells:
        cells |= more
    return list(dict.fromkeys(step.cell for step in flow.steps if step.cell in cells))


def _also_needed(flow: Flow, cells: set[Cell], edited: set[Step], failing: Step) -> Iterator[Cell]:
    renewed: set[Step] = set()
    rewritten: set[str] = set()
    for step in flow.steps:
        has_stale_input = not renewed.isdisjoint(step.sources.values())
        if step.cell in cells:
            if has_stale_input or step in edited or step.effects.makes_objects:
                renewed.add(step)
            rewritten |= step.effects.spoils
            yield from _lost_inputs(flow, step, failing)
        elif flow.is_current(step):
            # Rerunning `LR = 1` must not undo a later cell's `LR = 2`.
            is_override = isinstance(step.statement, ast.Assign | ast.Delete)
            if has_stale_input or (is_override and step.effects.binds & rewritten):
                yield step.cell


def _lost_inputs(flow: Flow, step: Step, failing: Step) -> Iterator[Cell]:
    """The cells that made values which a step reads and which are gone, as after `x = x / 255`."""
    for name in step.effects.reads & step.sources.keys():
        if any(
            step.position <= writer.position < failing.position and name in writer.effects.spoils
            for writer in flow.writers[name]
        ):
            yield step.sources[name].cell
