"""Runs every Python example in README.md and docs/, and those of each release as it had them.

The `python` blocks of a page run in order, as one script in an empty folder, so a block may use
what earlier ones made. If they define tests, pytest runs that script.
"""

import re
import sys
from pathlib import Path

import pytest

import vktrace
from tests.support.harness import ROOT
from tests.support.scripts import Scripts

_BLOCK = re.compile(r"^( *)```(?:python3?|py)\b.*\n((?s:.*?))^\1```", re.M)


def examples(page):
    """The page with all else blanked, so that a traceback gives the page's own line numbers."""
    text = page.read_text()
    lines = [""] * text.count("\n")
    for block in _BLOCK.finditer(text):
        first = text.count("\n", 0, block.start(2))
        for number, line in enumerate(block[2].splitlines(), first):
            lines[number] = line.removeprefix(block[1])
    return "\n".join(lines)


PAGES = [p for p in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if examples(p).strip()]
# Never rewrite these: they stand for the programs that users have written.
RELEASED = sorted(ROOT.glob("tests/data/examples-*/*.md"))


@pytest.mark.parametrize("page", PAGES + RELEASED, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples_run(page, tmp_path):
    scripts, source = Scripts(tmp_path), examples(page)
    script = tmp_path / "example.py"
    script.write_text(source)
    with_pytest = ["-m", "pytest", "-s", "-p", "vktrace.api.pytest_plugin"]
    runner = with_pytest if re.search(r"^def test_", source, re.M) else []
    result = scripts.command(sys.executable, *runner, script, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert "VktraceWarning" not in result.stdout + result.stderr


def test_the_package_is_typed_and_the_reference_names_all_of_it():
    assert Path(vktrace.__file__).with_name("py.typed").exists()
    reference = (ROOT / "docs/python.md").read_text()
    methods = [*vars(vktrace.Timeline), *vars(vktrace.Tracer)]
    for name in (*vktrace.__all__, *(name for name in methods if name[0] != "_")):
        assert re.search(rf"`[\w.]*\b{name}\b", reference), name


def anchors(page):
    """Those that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_within_the_project_leads_somewhere():
    broken = []
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
