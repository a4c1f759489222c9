import pytest

from tests.support.recording import Bench, line


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture
def steady():
    """A shell's command that runs twelve dispatches."""
    return line("faults", "steady", 4)
