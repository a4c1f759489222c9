"""Traces of format 2 open whole for ever.

Never rewrite these files or their listing: they stand for the traces that users have kept.
"""

import json
import re

import pytest

from tests.support.harness import ROOT
from tests.support.kept import CONTENTS_FILE, contents
from tests.support.timelines import assert_same, holds
from vktrace.api.summary import summarise
from vktrace.formats.stored.read import read_trace
from vktrace.formats.write import write_trace
from vktrace.timeline.model import TABLES

FOLDER = ROOT / "tests" / "data" / "version-2"
KEPT = json.loads((FOLDER / CONTENTS_FILE).read_text())


@pytest.mark.parametrize("name", KEPT)
def test_version_2_opens_for_ever(name, tmp_path):
    timeline = read_trace(FOLDER / name)
    found, kept = contents(timeline), KEPT[name]
    assert kept["columns"].items() <= found["columns"].items()
    for field, value in kept["fields"].items():
        assert holds(found["fields"][field], value), field
    assert summarise(timeline).to_dict()["kernels"]
    write_trace(timeline, tmp_path / "again.pftrace")
    assert_same(read_trace(tmp_path / "again.pftrace"), timeline)


def test_every_file_is_listed_and_names_no_folder():
    assert {path.name for path in FOLDER.iterdir()} == {*KEPT, CONTENTS_FILE}
    assert not re.findall(r"/(?:tmp|home|root|work|var|usr)/\S*", json.dumps(KEPT))


def test_some_kept_trace_has_rows_in_every_table():
    filled = {column.partition(".")[0] for each in KEPT.values() for column in each["columns"]}
    assert filled == set(TABLES)
