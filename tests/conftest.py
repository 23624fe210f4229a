import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def test_data():
    folder = os.environ.get("KRYLOVGPU_TEST_DATA")
    if not folder:
        pytest.skip("KRYLOVGPU_TEST_DATA does not name the folder of third-party test files")
    return Path(folder)
