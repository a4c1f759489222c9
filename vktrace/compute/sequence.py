"""Uploads, dispatches and downloads, recorded once and run any number of times."""

from collections import abc
from contextlib import contextmanager
from numbers import Integral

from vktrace.compute.buffer import Buffer
from vktrace.compute.choice import QueueName
from vktrace.compute.commands import Commands
from vktrace.compute.context import Context, Resource
from vktrace.compute.kernel import Kernel
from vktrace.errors import VktraceError


class Sequence(Resource[Commands]):
    """Results are as if every command of every run took its turn in the order given."""

    def __init__(self, context: Context, name: str | None, queue: QueueName) -> None:
        if queue not in context.queues:
            raise VktraceError(f"There is no queue {queue!r}. Choose one of {[*context.queues]}.")
        self.queue = queue
        super().__init__(context, name, Commands(context, context.queues[queue], name))

    @contextmanager
    def label(self, text: str) -> abc.Iterator[None]:
        """Show the commands recorded in this block under `text`, on every run."""
        commands = self._recording()
        commands.begin_label(str(text))
        try:
            yield
        finally:
            commands.end_label()

    def upload(self, *buffers: Buffer) -> "Sequence":
        """On each run, copy what each buffer's `array` then holds to the device."""
        commands = self._recording()
        for storage in [Buffer._state_of(buffer, commands.context) for buffer in buffers]:
            commands.copy(storage.host, storage.device, storage.size_bytes, to_host=False)
        return self

    def download(self, *buffers: Buffer) -> "Sequence":
        """On each run, copy each buffer from the device into its `array`."""
        commands = self._recording()
        for storage in [Buffer._state_of(buffer, commands.context) for buffer in buffers]:
            commands.copy(storage.device, storage.host, storage.size_bytes, to_host=True)
        return self

    def dispatch(
        self,
        kernel: Kernel,
        buffers: abc.Iterable[Buffer],
        groups: int | abc.Sequence[int],
        push: abc.Sequence[float] | bytes = (),
    ) -> "Sequence":
        """Run `groups` workgroups of a kernel, on buffers given in the order of their bindings."""
        commands = self._recording()
        if self.queue == "transfer":
            raise VktraceError(f"{self} is on the transfer queue. Dispatch on a compute queue.")
        pipeline = Kernel._state_of(kernel, commands.context)
        buffers = list(buffers)
        blocks = [Buffer._state_of(buffer, commands.context).device for buffer in buffers]
        bindings = sorted(pipeline.interface.writes)
        if len(blocks) != len(bindings):
            raise VktraceError(
                f"{kernel} takes one buffer for each of its bindings {bindings}, "
                f"but got {len(blocks)}."
            )
        for buffer in () if pipeline.interface.has_64_bit_types else buffers:
            if buffer.dtype.kind in "iuf" and buffer.dtype.itemsize == 8:  # NumPy's defaults
                raise VktraceError(
                    f"{buffer} holds {buffer.dtype}, but {kernel} has no 64-bit type. Convert the "
                    "array with astype(np.float32) or astype(np.int32), or view() it as words."
                )
        counts = _group_counts(groups, commands.context.info["max_work_group_count"])
        commands.dispatch(pipeline, blocks, counts, kernel._pack_push(push))
        return self

    def eval(self) -> "Sequence":
        """Run once, and wait for the end."""
        return self.eval_async().wait()

    def eval_async(self, *, after: abc.Iterable["Sequence"] = ()) -> "Sequence":
        """Start a run, once this sequence's previous one has ended.

        On the device it follows the earlier runs whose buffers conflict with its own, and the
        latest run of each sequence in `after`.
        """
        context, commands = self._open()
        if commands.open_labels:
            raise VktraceError(f"{self} has an open label. Run it after the `with` block.")
        commands.submit([Sequence._state_of(other, context) for other in after])
        return self

    def wait(self) -> "Sequence":
        """Wait for the latest run to end."""
        self._open()[1].wait()
        return self

    def _recording(self) -> Commands:
        _, commands = self._open()
        if commands.ended:
            raise VktraceError(f"{self} has run, so it takes no more commands. Make a new one.")
        return commands


def _group_counts(groups: int | abc.Sequence[int], limits: list[int]) -> tuple[int, ...]:
    given = tuple(groups) if isinstance(groups, abc.Iterable) else (groups,)
    counts = (*given, 1, 1)[:3]
    if not 1 <= len(given) <= 3 or not all(isinstance(count, Integral) for count in given):
        raise VktraceError(f"{groups!r} is not a workgroup count. Give one to three integers.")
    if not all(0 <= count <= limit for count, limit in zip(counts, limits, strict=True)):
        raise VktraceError(
            f"{groups!r} workgroups cannot be dispatched: this device runs from 0 to "
            f"{tuple(limits)}. Use larger workgroups, or spread them over more dimensions."
        )
    return counts
