import pytest

from tests.support.needs import python_of
from tools.kernel import start_kernel


@pytest.fixture
def kernel_on(tmp_path):
    """`with kernel_on(stack) as kernel`: a real kernel with a real framework."""
    return lambda stack: start_kernel(python_of(stack), tmp_path)
