"""Work that is still in flight as a Tracer's block ends."""

from tests.support.harness import ROOT


def test_work_in_flight_at_the_end_is_timed_and_blocked_work_is_given_up(scripts, stack):
    source = f"""
        import pytest
        from vktrace.api import waiting
        waiting._SILENT_PATIENCE_S = float("inf")  # so it must know that the work is held
        vktrace.enable()
        sequence = Rig().sequence(*[0, 1] * 200)
        with Tracer() as tracer:
            sequence.eval_async()
        assert len(tracer.timeline.commands) == 400 and tracer.timeline.commands.timed.all()

        sample = open({str(ROOT / "samples/with_vulkan.py")!r}).read()
        exec(sample.partition("with vktrace.Tracer")[0])
        with pytest.warns(vktrace.VktraceWarning) as warned, Tracer():
            vk.vkQueueSubmit(queue, 1, submit_info, vk.VK_NULL_HANDLE)
        held, unfinished = sorted((str(each.message) for each in warned), reverse=True)
        assert "held by a semaphore" in held and "not been seen to finish" in unfinished
        vk.vkSignalSemaphore(device, vk.VkSemaphoreSignalInfo(semaphore=gate, value=1))
        vk.vkQueueWaitIdle(queue)
    """
    scripts.run(source, stack=stack)


def test_work_behind_blocked_work_from_before_the_block_is_given_up_as_soon(scripts):
    scripts.run(f"""
        import pytest
        from vktrace.api import waiting
        waiting._SILENT_PATIENCE_S = float("inf")  # so it must know that the work is held
        sample = open({str(ROOT / "samples/with_vulkan.py")!r}).read()
        usage = "flags=vk.VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT"
        exec(sample.partition("with vktrace.Tracer")[0].replace("BeginInfo(", "BeginInfo(" + usage))
        vk.vkQueueSubmit(queue, 1, submit_info, vk.VK_NULL_HANDLE)
        with pytest.warns(vktrace.VktraceWarning) as warned, Tracer():
            vk.vkQueueSubmit(queue, 1, vk.VkSubmitInfo(pCommandBuffers=[commands]), None)
        assert any("held by a semaphore" in str(each.message) for each in warned)
        vk.vkSignalSemaphore(device, vk.VkSemaphoreSignalInfo(semaphore=gate, value=1))
        vk.vkQueueWaitIdle(queue)
    """)


# Work that takes as long as the test likes: it waits for an event, which the layer cannot see.
SLOW_WORK = """
    import pytest
    from vktrace.api import waiting
    vktrace.enable()
    sample = open(SAMPLE).read().replace("vk.vkCmdFill", "wait_for_event(); vk.vkCmdFill")
    def wait_for_event():
        global event
        event = vk.vkCreateEvent(device, vk.VkEventCreateInfo(), None)
        stages = vk.VK_PIPELINE_STAGE_HOST_BIT, vk.VK_PIPELINE_STAGE_TRANSFER_BIT
        vk.vkCmdWaitEvents(commands, 1, [event], *stages, 0, None, 0, None, 0, None)
    exec(sample.partition("with vktrace.Tracer")[0])
    def submit():
        vk.vkQueueSubmit(queue, 1, vk.VkSubmitInfo(pCommandBuffers=[commands]), None)
""".replace("SAMPLE", repr(str(ROOT / "samples/with_vulkan.py")))


def test_work_that_runs_on_for_seconds_is_awaited(scripts):
    scripts.run(f"""{SLOW_WORK}
    with Tracer() as tracer:
        submit()
        threading.Timer(3, vk.vkSetEvent, (device, event)).start()
    assert tracer.timeline.commands.timed.tolist() == [True]
    """)


def test_work_that_never_gets_on_does_not_hang_the_program(scripts):
    scripts.run(f"""{SLOW_WORK}
    waiting._SILENT_PATIENCE_S = 0.5
    with pytest.warns(vktrace.VktraceWarning), Tracer() as tracer:
        submit()
    vk.vkSetEvent(device, event)
    vk.vkQueueWaitIdle(queue)
    assert [run.state for run in tracer.submissions()] == ["unfinished"]
    """)
