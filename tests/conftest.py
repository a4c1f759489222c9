from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support.drivers import SWIFTSHADER  # noqa: E402
from tests.support.harness import NEWEST, SYSTEM, gpu_stack  # noqa: E402
from tests.support.scripts import Scripts  # noqa: E402

ROUTES = ("copy", "host")
MARKERS = {
    "gpu": "also runs on a real GPU, under --gpu",
    "gpu_only": "runs only under --gpu",
    "alone": "compares times on a GPU, which no other test may be using",
    "newest": "needs the Vulkan 1.4 stack",
    "rewriting": "needs shaders that time or count themselves, which SwiftShader cannot run",
    "slow": "a unit test that --quick leaves out",
    "statistics": "needs pipeline statistics, which SwiftShader lacks",
    "slowest": "starts first, so that the other tests run beside it",
}


@pytest.fixture
def scripts(tmp_path):
    return Scripts(tmp_path)


def pytest_addoption(parser):
    parser.addoption(
        "--quick", action="store_true", help="run only the unit tests that are not slow"
    )
    parser.addoption("--gpu", action="store_true", help="run the GPU tests on the system's driver")
    parser.addoption(
        "--swiftshader", action="store_true", help="run the program tests on SwiftShader"
    )
    parser.addoption(
        "--gpu-validation",
        type=Path,
        default=NEWEST.validation,
        help="the folder of a 1.4 validation layer's manifest",
    )


def pytest_configure(config):
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")
    if config.getoption("gpu"):
        config.option.maxschedchunk = 1  # few tests then queue behind the slowest


def pytest_ignore_collect(collection_path, config):
    """The other files may import tools that a GPU machine lacks, or take long to."""
    if config.getoption("quick") and collection_path.match("test_*.py"):
        return collection_path.parent.name != "unit" or None
    if config.getoption("gpu") and collection_path.match("test_*.py"):
        return "mark.gpu" not in collection_path.read_text() or None
    return None


def pytest_generate_tests(metafunc):
    """`stack` is each stack with the layer's own choice of route; `routed`, each with each."""
    marked = metafunc.definition.get_closest_marker
    if metafunc.config.getoption("gpu"):
        stacks = [gpu_stack(metafunc.config.getoption("gpu_validation"))]
    elif metafunc.config.getoption("swiftshader"):
        stacks = [SWIFTSHADER]
    else:
        stacks = [NEWEST] if marked("newest") else [SYSTEM, NEWEST]
    if "stack" in metafunc.fixturenames:
        metafunc.parametrize("stack", stacks, ids=lambda stack: stack.name)
    if "routed" in metafunc.fixturenames:
        routed = [stack.on(route) for stack in stacks for route in ROUTES]
        metafunc.parametrize("routed", routed, ids=lambda stack: f"{stack.name}-{stack.route}")


def pytest_collection_modifyitems(config, items):
    def wanted(item):
        if config.getoption("quick") and item.get_closest_marker("slow"):
            return False
        if item.get_closest_marker("gpu_only"):
            return config.getoption("gpu")
        if config.getoption("swiftshader"):
            markers = {marker.name for marker in item.iter_markers()}
            takes_any_driver = {"stack", "routed"} & set(item.fixturenames)
            return takes_any_driver and not markers & {"newest", "rewriting", "statistics"}
        return not config.getoption("gpu") or item.get_closest_marker("gpu")

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)
    items.sort(key=lambda item: not item.get_closest_marker("slowest"))
