"""torch_xla was built for another torch than the one installed.

`import torch_xla` fails with `_XLAC...so: undefined symbol`. The doctor finds the same mismatch
before the import.

The first patch moves torch, with torchvision and torchaudio, to the release that the installed
torch_xla was built for. That leaves libtpu alone, which jax shares. Where the installed torch has
a torch_xla of its own, a second patch moves torch_xla and libtpu instead. Both need a restart.
A `pip install` of the notebook's own that would undo this gets the same pins.
"""

import re

from tpu_magic.case import Case
from tpu_magic.cause import Cause
from tpu_magic.findings import Finding
from tpu_magic.machine.snapshot import Machine
from tpu_magic.machine.torch_releases import releases, series
from tpu_magic.patches import own_installs, torch_install

cause = Cause(
    "abi-mismatch",
    __doc__,
    why="torch_xla is compiled against the C++ internals of one torch release. Its wheel does not "
    "say which, so pip replaces torch without a warning whenever a package asks for another. "
    "Importing again cannot help: the old torch stays loaded until the kernel restarts.",
    link="https://github.com/pytorch/xla/blob/master/docs/source/learn/troubleshoot.md",
)


@cause.on_error(r"_XLAC\w{0,20}(?:\.cpython-3(?P<minor>\d{1,2})[\w-]{0,40})?\.so: undefined symbol")
def _import_failed(case: Case, match: re.Match[str]) -> Finding:
    machine = case.machine
    python = f"3.{match['minor']}" if match["minor"] else None
    is_same_python = python in (None, machine.python)
    if is_same_python and (finding := _mismatch(machine) or _stale_import(machine)):
        return own_installs.pinned_too(finding, case.notebook)
    if case.happened_here and is_same_python and "torch_xla" in machine.packages:
        return cause.finding(
            f"{_installed(machine)} do not load together: torch_xla was probably compiled against "
            "another build of torch.",
            lambda: torch_install.reinstall_both(machine),
        )
    return cause.finding(
        "torch_xla was built for another release of torch than the one that is installed.",
        torch_install.template_for(python),
    )


@cause.on_machine
def _mismatch(machine: Machine) -> Finding | None:
    torch, wanted = (series(machine.packages.get(name)) for name in ("torch", "torch_xla"))
    if torch is None or wanted is None or torch == wanted:
        return None
    newest = series(releases()[-1].torch)
    is_too_new = newest is not None and torch > newest >= wanted
    return cause.finding(
        f"{_installed(machine)} clash: this torch_xla loads only with torch "
        f"{wanted[0]}.{wanted[1]}"
        + (f", and there is none for torch {torch[0]}.{torch[1]}." if is_too_new else "."),
        lambda: torch_install.move_torch(machine),
        lambda: torch_install.move_torch_xla(machine),
    )


@cause.on_machine
def _stale_import(machine: Machine) -> Finding | None:
    imported, on_disk = machine.imported.get("torch"), machine.packages.get("torch")
    if "torch_xla" in machine.imported or "torch_xla" not in machine.packages:
        return None
    if None in (imported, on_disk) or series(imported) == series(on_disk):
        return None
    return cause.finding(
        f"Restart the kernel: torch {on_disk} is installed now, but this kernel still runs the "
        f"torch {imported} that it imported before."
    )


def _installed(machine: Machine) -> str:
    torch = machine.packages.get("torch", "(version unknown)")
    return f"torch {torch} and torch_xla {machine.packages['torch_xla']}"
