import shutil
import subprocess

import pytest

from tests.frameworks.steps import run_all, run_until_card
from tests.support.needs import python_of, require
from tools import stacks
from tools.kernel import example_cells, start_kernel

pytestmark = pytest.mark.framework


@pytest.fixture
def throwaway_python(tmp_path):
    """A copy of the mismatched stack. pip replaces files, so hard links keep the original whole."""
    python_of(stacks.TORCH_MISMATCHED)
    require(any(stacks.WHEELHOUSE.glob("torch-*.whl")), "the wheels are not downloaded")
    copy = stacks.CACHE / f"throwaway-{tmp_path.name}"
    shutil.rmtree(copy, ignore_errors=True)
    subprocess.run(["cp", "-al", stacks.TORCH_MISMATCHED.folder, copy], check=True)
    yield copy / "bin" / "python"
    shutil.rmtree(copy)


def test_the_install_cell_and_a_restart_cure_the_import(throwaway_python, tmp_path):
    cells = example_cells("abi-mismatch")
    from_the_wheelhouse = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(stacks.WHEELHOUSE)}

    with start_kernel(throwaway_python, tmp_path, from_the_wheelhouse) as kernel:
        [finding], _ = run_until_card(kernel, cells)
        assert finding["title"].startswith("torch 2.8.0 and torch_xla 2.9.0 clash")
        assert kernel.findings("%tpu_doctor")[0]["patches"] == finding["patches"]

        assert "Successfully installed" in kernel.run(finding["patches"][0]["cell"]).printed
        [before_restart], _ = run_until_card(kernel, ["import torch_xla"])
        assert before_restart["title"].startswith("Restart the kernel")

    with start_kernel(throwaway_python, tmp_path) as kernel:
        run_all(kernel, cells)
        assert kernel.findings("%tpu_doctor") == []
