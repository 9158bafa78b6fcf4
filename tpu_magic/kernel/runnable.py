"""Whether a patch can be run for the user, or must be inserted as a cell."""

import ast

from tpu_magic.findings import Patch
from tpu_magic.source import magics, syntax

_AWAITING = (ast.Await, ast.AsyncFor, ast.AsyncWith)


def why_not(patch: Patch) -> str | None:
    if patch.grade == "template":
        return "This patch is a template. Insert it, and fill it in."
    if not patch.rerun:
        return "This patch works only after a restart. Insert it, and follow its steps."
    if any(_awaits(edit.after) for edit in patch.rerun):
        # The kernel's event loop is busy with the magic or the click.
        return "A cell with a top-level await cannot be rerun from here. Insert the patch."
    return None


def _awaits(source: str) -> bool:
    tree = magics.parse(source)
    if tree is None:
        return False
    syntax.link_parents(tree)
    return any(
        isinstance(node, _AWAITING) and not isinstance(syntax.scope_of(node), ast.AsyncFunctionDef)
        for node in ast.walk(tree)
    )
