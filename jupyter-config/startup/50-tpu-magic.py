# Loads tpu-magic in every IPython kernel. `tpu-magic autoload off` removes this file.


def _load_tpu_magic() -> None:
    from importlib.util import find_spec

    from IPython.core.getipython import get_ipython

    # A profile serves every environment, also those without tpu-magic.
    if find_spec("tpu_magic") and (shell := get_ipython()):
        shell.run_line_magic("load_ext", "tpu_magic")


_load_tpu_magic()
del _load_tpu_magic
