"""Ask every cause about an error or a machine, and put the findings in order."""

from collections.abc import Sequence

from tpu_magic.case import Case
from tpu_magic.causes import catalogue
from tpu_magic.errors.backends import is_another_backends
from tpu_magic.errors.exceptions import failures_in
from tpu_magic.errors.texts import failure_in
from tpu_magic.findings import Finding
from tpu_magic.machine.snapshot import Machine, is_tpu_work

_SEVERITIES = ("error", "warning", "note")


def explain(error: str | BaseException, *, on_tpu: bool | None = None) -> list[Finding]:
    if isinstance(error, str):
        return diagnose([Case(failure_in(error))], on_tpu=on_tpu)
    if isinstance(error, BaseException):
        cases = [Case(failure, happened_here=True) for failure in failures_in(error)]
        return diagnose(cases, on_tpu=on_tpu)
    raise TypeError(f"explain() takes a str or an exception, not {type(error).__name__}")


def diagnose(cases: Sequence[Case], *, on_tpu: bool | None) -> list[Finding]:
    """Explain one error, given as the links of its chain with the outermost first."""
    if is_another_backends(cases[0].failure):
        return []
    on_tpu = is_tpu_work() if on_tpu is None else on_tpu
    findings = [
        finding
        for case in reversed(cases)  # The root says most: a wrapper has lost its frames.
        for cause in catalogue().values()
        if (finding := cause.explain(case, on_tpu=on_tpu))
    ]
    return _ranked(findings)


def examine(machine: Machine) -> list[Finding]:
    checks = (check for cause in catalogue().values() for check in cause.machine_checks)
    return _ranked([finding for check in checks if (finding := check(machine))])


def _ranked(findings: Sequence[Finding]) -> list[Finding]:
    """The first finding of each cause, likeliest first."""
    first: dict[str, Finding] = {}
    for finding in findings:
        first.setdefault(finding.cause, finding)
    causes = [catalogue()[cause] for cause in first]
    causes = [cause for cause in causes if not cause.is_last_resort] or causes

    def rank(finding: Finding) -> tuple[int, int]:
        outranked = sum(finding.cause in cause.outranks for cause in causes)
        return _SEVERITIES.index(finding.severity), outranked

    return sorted((first[cause.id] for cause in causes), key=rank)
