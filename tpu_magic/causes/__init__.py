"""The causes: a folder for each family and a file for each cause, found by walking."""

import importlib
import pkgutil
from functools import cache

from tpu_magic.cause import Cause


@cache
def catalogue() -> dict[str, Cause]:
    """Every cause by its id, in alphabetical order."""
    walk = pkgutil.walk_packages(__path__, f"{__name__}.")
    causes = [importlib.import_module(module.name).cause for module in walk if not module.ispkg]
    return {cause.id: cause for cause in sorted(causes, key=lambda cause: cause.id)}
