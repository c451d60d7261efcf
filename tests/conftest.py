import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def measured():
    """The folder of public measured scans."""
    folder = os.environ.get("CESTKIT_TEST_DATA")
    if not folder:
        pytest.skip("set CESTKIT_TEST_DATA to the folder of measured scans")
    return Path(folder).resolve()
