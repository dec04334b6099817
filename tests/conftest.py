import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets with known answers."""
    folder = os.environ.get("GATE_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set GATE_TEST_DATA to the folder of public data sets")
    return Path(folder).resolve()
