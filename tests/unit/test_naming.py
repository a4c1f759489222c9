import hashlib
from dataclasses import replace

import pytest

from tests.support import timelines
from vktrace.api.summary import summarise
from vktrace.errors import VktraceError
from vktrace.timeline.naming import is_placeholder, name_from_files

CODE = b"\x03\x02\x23\x07 the code of a module"


def with_code(named_by, entry="main"):
    timeline = timelines.showcase()
    digest = hashlib.sha256(CODE).hexdigest()
    kernel = replace(timeline.kernels[0], named_by=named_by, code_sha256=digest, entry=entry)
    return replace(timeline, kernels=[kernel, *timeline.kernels[1:]])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "build/deep").mkdir(parents=True)
    (tmp_path / "build/gauss.spv").write_bytes(CODE)
    (tmp_path / "build/deep/copy.spv").write_bytes(CODE)
    (tmp_path / "other.spv").write_bytes(CODE[:-1])
    (tmp_path / "dangling.spv").symlink_to("nowhere")
    return tmp_path


@pytest.mark.parametrize("named_by", ["hash", "entry", "source", "turn"])
def test_a_file_names_its_kernel_and_the_batches_that_hold_it(named_by, folder):
    before = with_code(named_by)
    after = name_from_files(before, folder)
    assert (after.kernels[0].name, after.kernels[0].named_by) == ("gauss", "file")
    assert {after.strings[n] for n in after.commands.name[after.commands.kernel == 0]} == {"gauss"}
    assert {"gauss", "reduce", "batch: gauss, reduce"} <= {k.name for k in summarise(after).kernels}
    timelines.assert_same(before, with_code(named_by))


@pytest.mark.parametrize("named_by", ["pipeline", "module", "span"])
def test_the_programs_own_names_are_kept(named_by, folder):
    assert name_from_files(with_code(named_by), folder).kernels[0].name == "blur"


def test_entry_points_of_one_file_stay_apart(folder):
    assert name_from_files(with_code("entry", "rows"), folder).kernels[0].name == "gauss:rows"


def test_placeholders_are_told_from_names():
    placeholders = [
        "",
        " ",
        "main",
        "dawn_entry_point",
        "Dawn_ComputePipeline",
        "Dawn_ShaderModule",
    ]
    placeholders += ['Unnamed compute pipeline (program="")', "<unnamed>", "tint_symbol_2"]
    names = ["main_blur", "fs_main", "Dawn_ComputePipeline_MatMul", "unnamed_pipe", "dawn"]
    assert list(filter(is_placeholder, placeholders + names)) == placeholders


def test_a_wrong_folder_is_pointed_out(tmp_path):
    assert "None of the .spv files" in str(summarise(name_from_files(with_code("hash"), tmp_path)))
    with pytest.raises(VktraceError, match="not a folder"):
        name_from_files(with_code("hash"), tmp_path / "gone")
