"""Render passes are told apart, and have one title in every output."""

import sys
from collections import Counter

import pytest

import vktrace
from tests.support.harness import case, record
from tests.support.perfetto_sql import query
from tests.support.scripts import Scripts
from vktrace.api.summary import summarise

WGPU_PASSES = '''
    import vktrace, wgpu
    from wgpu.backends.wgpu_native.extras import set_instance_extras
    set_instance_extras(backends=["Vulkan"], flags=["Debug"])
    device = wgpu.gpu.request_adapter_sync().request_device_sync()
    module = device.create_shader_module(code="""
        @vertex fn vs() -> @builtin(position) vec4f { return vec4f(0); }
        @fragment fn sky() -> @location(0) vec4f { return vec4f(.1); }
        @fragment fn sea() -> @location(0) vec4f { return vec4f(.2); }""")

    def render(shaders, side=8, format="rgba8unorm", samples=1, label="", inner=None):
        texture = device.create_texture(
            size=(side, side, 1), format=format, sample_count=samples, usage="RENDER_ATTACHMENT")
        target = {"view": texture.create_view(), "load_op": "clear", "store_op": "store"}
        drawing = encoder.begin_render_pass(label=label, color_attachments=[target])
        if inner:
            drawing.push_debug_group(inner)
        for name in shaders:
            drawing.set_pipeline(device.create_render_pipeline(
                layout="auto", vertex={"module": module, "entry_point": "vs"},
                multisample={"count": samples},
                fragment={"module": module, "entry_point": name, "targets": [{"format": format}]}))
            drawing.draw(3, 2)
        if inner:
            drawing.pop_debug_group()
        drawing.end()

    for frame in range(20):
        encoder = device.create_command_encoder()
        if frame < 2:
            render(["sky"]), render(["sea"]), render(["sky", "sea", "sky"]), render([])
            render(["sky"], side=16), render(["sky"], format="r8unorm"), render(["sky"], samples=4)
            render(["sky"], label="shadows"), render(["sky", "sea"], inner="water")
        render([], label=f"frame {frame}")
        device.queue.submit([encoder.finish()])
    device._poll_wait()
'''


def test_passes_differ_by_label_attachments_size_and_pipelines(tmp_path):
    scripts = Scripts(tmp_path)
    timeline = scripts.record(scripts.write(WGPU_PASSES, prelude=""), python=sys.executable)
    rows = [row for row in timeline.summary().kernels if row.category == "gpu.pass"]
    text = str(timeline.summary())
    assert "The render passes hold the time of 22 draws" in text and "Enclosed" not in text
    assert {row.title: (row.count, row.draws, row.vertices) for row in rows} == {
        "pass: sky (8×8 R8G8B8A8_UNORM)": (2, 2, 12),
        "pass: sea (8×8 R8G8B8A8_UNORM)": (2, 2, 12),
        "pass: sea, sky (8×8 R8G8B8A8_UNORM)": (2, 6, 36),
        "pass: no draws (8×8 R8G8B8A8_UNORM)": (2, 0, 0),
        "pass: sky (16×16 R8G8B8A8_UNORM)": (2, 2, 12),
        "pass: sky (8×8 R8_UNORM)": (2, 2, 12),
        "pass: sky (8×8 R8G8B8A8_UNORM×4)": (2, 2, 12),
        "pass: shadows (8×8 R8G8B8A8_UNORM)": (2, 2, 12),
        "pass: water (8×8 R8G8B8A8_UNORM)": (2, 4, 24),
        "pass: frame # (8×8 R8G8B8A8_UNORM)": (20, 0, 0),
    }
    counts, frame = {row.title: row.count for row in rows}, timeline.dataframe()
    assert Counter(frame.name[frame.category == "gpu.pass"]) == counts
    timeline.save(tmp_path / "run.json")
    for trace, prefix in ("recorded.pftrace", "debug"), ("run.json", "args"):
        sql = f"select name, extract_arg(arg_set_id, '{prefix}.vertices') vertices from slice"
        (slices,) = query(tmp_path / trace, f"{sql} where category = 'gpu.pass'")
        assert Counter(each["name"] for each in slices) == counts
        assert sum(each["vertices"] for each in slices) == sum(row.vertices for row in rows)
    for row in rows:
        kept = timeline.select(name=row.title).summary().kernels
        passes = [(k.title, k.count, k.draws) for k in kept if k.category == "gpu.pass"]
        assert passes == [(row.title, row.count, row.draws)]
    assert "pass: water" in str(vktrace.load(tmp_path / "run.json").summary())


@pytest.mark.gpu
def test_every_way_to_begin_a_pass_gives_its_attachments_and_draws(stack):
    timeline = record(stack, case("passes", "passes")).timeline
    rows = {row.category: row for row in summarise(timeline).kernels}
    passes, draws = rows["gpu.pass"], rows["gpu.draw"]
    assert passes.title == f"pass: {draws.title} (16×16 R8G8B8A8_UNORM)"
    assert (passes.count, passes.draws) == (8, 2 * (48 + 48 + 20 + 8))
    assert passes.vertices is None and draws.vertices is None  # some draws are indirect
