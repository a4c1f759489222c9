"""Labels and kernels' names, traced from real programs."""

import hashlib

import pytest

from tests.native.build import shaders
from tests.support.harness import (
    case,
    measures,
    texts,
    traced,
)
from vktrace.timeline.model import Measure


@pytest.mark.gpu
def test_labels_span_buffers_and_submissions(stack):
    timeline = traced(stack, case("names", "spanning_labels"))
    labels, commands = timeline.labels, timeline.commands
    frame, step, inner = texts(timeline, labels.name)
    assert (frame, step) == ("frame", "step") and inner.startswith('inner "')
    assert (labels.first_command.tolist(), labels.last_command.tolist()) == ([0, 1, 3], [6, 5, 4])
    assert (labels.start_ns == commands.start_ns[labels.first_command]).all()
    assert (labels.end_ns == commands.end_ns[labels.last_command]).all()
    assert texts(timeline, timeline.submissions.name) == [None, "middle", None]
    assert [queue.name for queue in timeline.queues] == ["main queue"]


@pytest.mark.gpu
@pytest.mark.parametrize("on_queue", [0, 1], ids=["in-buffer", "on-queue"])
def test_ten_thousand_open_labels_do_not_nest(stack, on_queue):
    timeline = traced(stack, case("names", "open_labels", on_queue), validate=False)
    labels = timeline.labels
    assert labels.first_command.tolist() == labels.last_command.tolist() == list(range(10_000))


@pytest.mark.gpu
def test_kernels_take_the_best_name_on_offer(stack, tmp_path):
    for name, shader in {"tally": "count.comp", "ignored": "names.spvasm"}.items():
        (tmp_path / f"{name}.spv").write_bytes((shaders() / f"{shader}.spv").read_bytes())
    plain, filed = (
        traced(stack, case("names", "kernels"), *options)
        for options in ([], ["--shaders", tmp_path])
    )
    kernels = [plain.kernels[row] for row in plain.commands.kernel]
    assert [(kernel.named_by, kernel.name) for kernel in kernels] == [
        ("pipeline", "a pipeline"),
        ("module", "a module"),
        ("hash", f"kernel {kernels[2].hash}"),
        ("entry", "gather"),
        ("source", "softmax.comp"),
        ("hash", f"kernel {kernels[5].hash}"),
    ]
    assert kernels[2].hash != kernels[5].hash and kernels[3].local_size == (4, 4, 2)
    names = texts(plain, plain.commands.name)
    assert names == [kernel.name for kernel in kernels]
    names[2:4] = "tally", "ignored:gather"
    assert texts(filed, filed.commands.name) == names


@pytest.mark.gpu
@pytest.mark.newest
def test_inline_modules_and_shader_objects(stack):
    timeline = traced(stack, case("names", "sources"))
    assert measures(timeline) == {Measure.SHADER_CLOCK: 3}
    kernels = [timeline.kernels[row] for row in timeline.commands.kernel]
    assert [kernel.name for kernel in kernels[1:]] == ["inline", "object"]
    digest = hashlib.sha256((shaders() / "count.comp.spv").read_bytes()).hexdigest()
    assert {(kernel.code_sha256, kernel.hash) for kernel in kernels} == {(digest, kernels[0].hash)}
