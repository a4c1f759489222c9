"""Data flows one way: no modules or folders of the package import each other in a circle."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from itertools import pairwise

import pytest

from tests.support.harness import ROOT


def imported_by(path):
    """The dotted names that a file imports, inside its functions too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def needs_within(package):
    """For each module or folder directly inside a package, the others there that it imports."""
    folder, needs = ROOT / package.replace(".", "/"), defaultdict(set)
    for path in folder.rglob("*.py"):
        member = path.relative_to(folder).parts[0].removesuffix(".py")
        for name in imported_by(path):
            if name.startswith(f"{package}."):
                needs[member] |= {name.removeprefix(f"{package}.").split(".")[0]} - {member}
    return needs


PACKAGES = sorted(
    ".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("vktrace/**/__init__.py")
)


@pytest.mark.parametrize("package", PACKAGES)
def test_no_members_of_a_package_import_each_other_in_a_circle(package):
    TopologicalSorter(needs_within(package)).prepare()


def test_the_stages_of_a_trace_import_only_those_before():
    stages = ["capture", "timeline", "formats", "analysis", "report", "api", "cli"]
    needs = needs_within("vktrace")
    for earlier, later in pairwise(stages):
        assert earlier in needs[later]
    for index, stage in enumerate(stages):
        assert needs[stage].isdisjoint(stages[index:]), stage
