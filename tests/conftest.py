import pytest
import torch
from hypothesis import HealthCheck, settings

from toolchain import NVCC

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A folder's tests share what they compile, so one process runs them all."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.path.parent.name))


def pytest_runtest_setup(item):
    needs_gpu = item.get_closest_marker("gpu")
    if needs_gpu and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    if (needs_gpu or item.get_closest_marker("nvcc")) and not (NVCC and torch.version.cuda):
        pytest.skip("needs nvcc and a CUDA build of torch")
