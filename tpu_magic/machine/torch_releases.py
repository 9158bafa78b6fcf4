"""Which torch goes with which torch_xla. No torch_xla wheel says so, hence the table."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from packaging.version import InvalidVersion, Version


@dataclass(frozen=True)
class Release:
    torch_xla: str
    torch: str  # torchaudio has the same number
    torchvision: str
    # The Pythons that have a wheel. None where the libtpu it needs is not on PyPI.
    libtpu_by_python: Mapping[str, str | None]


@cache
def releases() -> tuple[Release, ...]:
    """Oldest first."""
    table = json.loads(files("tpu_magic.machine").joinpath("torch_releases.json").read_bytes())
    return tuple(Release(**row) for row in table["releases"])


def series(version: str | None) -> tuple[int, int] | None:
    """(2, 9) for '2.9.0+cpu': the part on which torch and torch_xla must agree."""
    try:
        parsed = Version(version or "")
    except InvalidVersion:
        return None
    return parsed.major, parsed.minor
