from pathlib import Path

import pytest

from boundary_cases import python_only
from toolchain import extension

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def pods():
    return extension("boundary", HERE / "boundary.yaml", [HERE / "boundary.cpp"])


@pytest.fixture(scope="session")
def native(pods):
    return pods.native


@pytest.fixture(scope="session")
def pure(pods):
    return python_only(pods)
