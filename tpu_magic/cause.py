"""What a cause is, and how it says when it applies."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from tpu_magic.case import Case
from tpu_magic.findings import Finding, Location, Patch, Severity
from tpu_magic.machine.snapshot import Machine
from tpu_magic.patches.build import WithheldError

Explainer = Callable[[Case, re.Match[str]], Finding | None]
MachineCheck = Callable[[Machine], Finding | None]
# A patch, or a function that makes one, finds nothing to change, or raises WithheldError.
Offer = Patch | Callable[[], Patch | None] | None


@dataclass(frozen=True)
class _Wording:
    pattern: str
    needs_tpu: bool
    explain: Explainer


@dataclass
class Cause:
    """One reason for failing. Its module names it `cause` and decorates functions with it."""

    id: str
    page: str | None  # the module's docstring: a summary line, then the manual page
    why: str  # the folded part of the card
    link: str | None = None
    outranks: tuple[str, ...] = ()  # causes that come after this one when both apply
    is_last_resort: bool = False
    wordings: list[_Wording] = field(default_factory=list, init=False)
    machine_checks: list[MachineCheck] = field(default_factory=list, init=False)

    @property
    def summary(self) -> str:
        return (self.page or "").partition("\n")[0]

    def on_error(self, *patterns: str, needs_tpu: bool = False) -> Callable[[Explainer], Explainer]:
        """Explain errors that match a pattern. `needs_tpu`: the wording also occurs off a TPU."""

        def register(explain: Explainer) -> Explainer:
            self.wordings += [_Wording(pattern, needs_tpu, explain) for pattern in patterns]
            return explain

        return register

    def on_machine(self, check: MachineCheck) -> MachineCheck:
        self.machine_checks.append(check)
        return check

    def explain(self, case: Case, *, on_tpu: bool) -> Finding | None:
        for wording in self.wordings:
            match = (
                case.failure.search(wording.pattern) if on_tpu or not wording.needs_tpu else None
            )
            if match and (finding := wording.explain(case, match)):
                return replace(finding, evidence=case.failure.quote(match))
        return None

    def finding(
        self,
        title: str,
        *offers: Offer,
        where: Iterable[Location] = (),
        detail: str = "",
        severity: Severity = "error",
    ) -> Finding:
        """The best patch goes first. `detail` is what only this case adds to `why`."""
        patches, withheld = [], []
        for offer in offers:
            try:
                patches.append(offer() if callable(offer) else offer)
            except WithheldError as reason:
                withheld.append(str(reason))
        return Finding(
            cause=self.id,
            severity=severity,
            title=title,
            explanation=f"{detail} {self.why}".strip(),
            where=tuple(dict.fromkeys(where)),
            patches=tuple(filter(None, patches)),
            withheld=tuple(withheld),
            link=self.link,
        )
