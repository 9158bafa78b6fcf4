"""Findings as JSON. The keys are public: they are named here, not taken from the classes."""

import json
from collections.abc import Sequence

from tpu_magic.findings import Finding, Patch
from tpu_magic.machine.snapshot import Machine


def report(findings: Sequence[Finding], machine: Machine | None = None) -> str:
    document: dict[str, object] = {"findings": [_finding(finding) for finding in findings]}
    if machine is not None:
        document["machine"] = {
            "platform": machine.platform,
            "python": machine.python,
            "chips": [chip.generation for chip in machine.chips],
            "devices": machine.devices,
            "packages": dict(machine.packages),
        }
    return json.dumps(document, indent=2)


def _finding(finding: Finding) -> dict[str, object]:
    return {
        "cause": finding.cause,
        "severity": finding.severity,
        "title": finding.title,
        "explanation": finding.explanation,
        "where": [{"cell": at.cell, "line": at.line, "code": at.code} for at in finding.where],
        "patches": [_patch(patch) for patch in finding.patches],
        "withheld": finding.withheld,
        "evidence": finding.evidence,
        "link": finding.link,
    }


def _patch(patch: Patch) -> dict[str, object]:
    return {
        "title": patch.title,
        "grade": patch.grade,
        "restart": patch.restart,
        "cell": patch.cell,
        "edits": [{"before": edit.before, "after": edit.after} for edit in patch.edits],
        "rerun": [edit.cell for edit in patch.rerun if edit.cell],
        "notes": patch.notes,
    }
