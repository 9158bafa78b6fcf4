"""The causes' manual pages, from their own files."""

from collections.abc import Iterable

from tpu_magic.cause import Cause


def index(causes: Iterable[Cause]) -> str:
    return "\n".join(f"{cause.id:<20}{cause.summary}" for cause in causes)


def page(cause: Cause) -> str:
    link = f"See <{cause.link}>." if cause.link else ""
    parts = (f"## {cause.id}", (cause.page or "").strip(), f"**Why.** {cause.why}", link)
    return "\n\n".join(filter(None, parts))


def book(causes: Iterable[Cause]) -> str:
    """The text of docs/causes.md."""
    head = "# Causes\n\n<!-- Written by `python -m tools.write_docs` from tpu_magic/causes. -->"
    return "\n\n".join([head, *map(page, causes)]) + "\n"
