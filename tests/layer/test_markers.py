"""llama.cpp names its pipelines only when asked to, and the asking must be harmless."""

from tests.support.harness import case, texts, traced


def test_llama_cpps_markers_are_on_and_its_unlocked_queue_labels_are_safe(stack):
    timeline = traced(stack, case("markers", "unlocked_labels"), validate=False)
    assert texts(timeline, timeline.labels.name) == ["graph"]
