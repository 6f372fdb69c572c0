import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from tests.paths import EDGE_CASES, SHARED

pytest_plugins = ["tests.fixtures.mixed_table", "tests.fixtures.pooling", "tests.fixtures.reference_cases"]

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
# Hypothesis also draws constants from the source of imported modules, and has no setting to disable that.
# With lazy imports, the examples would depend on the test order despite `derandomize=True`.
providers.is_local_module_file = lambda path: False


@pytest.fixture(scope="session")
def cases():
    """The directory of small edge-case files."""
    return EDGE_CASES


@pytest.fixture(scope="session")
def shared():
    """The directory of larger tables beside the checkout; tests that need it skip without it."""
    if not SHARED.is_dir():
        pytest.skip("needs ../shared")
    return SHARED
