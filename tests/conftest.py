import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the long checks at their full size")


@pytest.fixture(scope="session")
def full(request):
    """Whether long checks run at their full size."""
    return request.config.getoption("--full")
