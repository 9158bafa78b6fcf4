"""The step needs more memory than one TPU device has.

The compiler says `Ran out of memory in memory space hbm` or `Ran out of memory on HBM`. At run
time it is `Attempting to allocate ... That was not possible`.

The patch lowers the batch size where the notebook sets it. It scales the batch by the reported
sizes, keeps a tenth in hand and rounds down to a power of two. That is an estimate, since memory
is not linear in the batch. It is withheld where a smaller batch is not likely to be enough.
If prediction ran out, a finished training is not run again, unless the patch rebuilds its model.
"""

import re
from functools import partial

from tpu_magic.case import Case
from tpu_magic.cause import Cause, Offer
from tpu_magic.findings import Finding
from tpu_magic.patches import batch_size, build
from tpu_magic.source import syntax

cause = Cause(
    "hbm-out-of-memory",
    __doc__,
    why="Each TPU device has its own memory (HBM), which must hold the weights, the optimizer's "
    "state and the activations of a step. Host RAM does not help. Besides a smaller batch, "
    "shorter sequences, bfloat16, gradient checkpointing and sharding over more devices all "
    "lower the need. Arrays from an earlier run of a cell count too, until the kernel restarts.",
    link="https://openxla.org/xla/errors/error_1000",
)

_SIZE = r"\d{1,15}(?:\.\d{1,3})?[BKMGT]"
_UNITS: dict[str, int] = {unit: 1024**power for power, unit in enumerate("BKMGT")}
_HEADROOM = 0.9
_LOADERS = ("from_pretrained", "from_preset", "load_state_dict", "load_weights", "load_model")
_SMALLER_BATCH = build.template(
    "Lower the batch size",
    "BATCH_SIZE = ...  # then rebuild the data loaders, and consider a lower learning rate",
)


@cause.on_error(
    rf"out of memory in memory space hbm\. Used (?P<need>{_SIZE}) of (?P<have>{_SIZE}) hbm",
    rf"out of memory on HBM, the total memory required for [\w ]{{1,60}}\((?P<need>{_SIZE})\) "
    rf"exceeds available HBM \((?P<have>{_SIZE})\)",
    r"Allocation \(size=(?P<need>\d{1,18})\) would exceed memory \(size=(?P<have>\d{1,18})\)"
    r"(?!.{0,400}space=[vs]mem)",
)
def _does_not_compile(case: Case, match: re.Match[str]) -> Finding:
    need, have = _bytes(match["need"]), _bytes(match["have"])
    title = f"This step needs {_readable(need)} of TPU memory; one device has {_readable(have)}."
    resident = _reported(case, rf"\barguments ({_SIZE})")
    if resident >= have:
        reason = f"its inputs and weights alone take {_readable(resident)}. Shard or shrink them"
        return _finding(case, title, share=0, hopeless=reason)
    padding = _reported(case, rf"Extra memory due to padding: ({_SIZE})")
    if padding > need / 4:
        title += f" {_readable(padding)} of it is padding around one array's short last axis."
    share = _HEADROOM * (have - resident) / max(need - resident, have - resident)
    return _finding(case, title, share)


@cause.on_error(
    rf"Attempting to (?:allocate|reserve) (?P<need>{_SIZE})(?: at the bottom of memory)?\. "
    rf"That was not possible\. There are (?P<free>{_SIZE}) free"
)
def _does_not_allocate(case: Case, match: re.Match[str]) -> Finding:
    need, free = _readable(_bytes(match["need"])), _readable(_bytes(match["free"]))
    title = f"The TPU could not set aside {need} more: {free} of its memory is free."
    return _finding(case, title, 0.5, has_run=True)


@cause.on_error(
    r"out of memory in memory space hbm|out of memory on HBM|the TPU ran out of memory",
    r"TensorCore Hbm usage: .{0,100} exceeding available bytes",
)
def _gives_no_sizes(case: Case, _: re.Match[str]) -> Finding:
    title = "This step needs more memory than one TPU device has."
    return _finding(case, title, 0.5)


def _finding(
    case: Case, title: str, share: float, *, has_run: bool = False, hopeless: str = ""
) -> Finding:
    """`share` is how much of the batch should fit; `hopeless` is why no batch would."""
    code = case.code
    if _is_loading_weights(case):
        knobs = []
        hopeless = hopeless or "memory ran out while weights were loaded. Shard or shrink them"
    else:
        knobs = batch_size.knobs(code)
    where = (*code.locate(*(knobs[0].sizes if knobs else ())), *code.locate_failure())
    if hopeless:
        return cause.finding(title, _withhold(hopeless), where=where)
    devices = case.machine.devices if case.happened_here else 0
    offers: list[Offer] = [
        partial(batch_size.patch, code, knob, share, devices, has_run=has_run) for knob in knobs
    ]
    return cause.finding(title, *(offers or [_SMALLER_BATCH]), where=where)


def _is_loading_weights(case: Case) -> bool:
    return any(syntax.last_name(call.func) in _LOADERS for call in case.code.failing_calls())


def _withhold(reason: str) -> Offer:
    def offer() -> None:
        raise build.WithheldError(f"A smaller batch is not offered: {reason}.")

    return offer


def _reported(case: Case, pattern: str) -> float:
    match = case.failure.search(pattern)
    return _bytes(match[1]) if match else 0


def _bytes(size: str) -> float:
    return float(size.rstrip("BKMGT")) * _UNITS.get(size[-1], 1)


def _readable(size: float) -> str:
    return f"{size / 2**30:,.2f} GiB" if size >= 2**30 else f"{size / 2**20:,.2f} MiB"
