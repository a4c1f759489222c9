"""A simulated program, whose timeline has exact times however loaded the machine is.

Times are in microseconds. Each is scaled by a seeded random factor, if `jitter` asks for one.
"""

from contextlib import contextmanager

import numpy as np

from tests.support.timelines import ORIGIN_NS, machine, table
from vktrace.columns import ABSENT, StringTable
from vktrace.timeline import model
from vktrace.timeline.model import Activity, Category

RECORD_US, SUBMIT_US, LATENCY_US, GAP_US, WAKE_US = 1, 10, 25, 2, 15


class Program:
    """Commands are (name, time) or (name, time, size). `copy` is a transfer of that many bytes."""

    def __init__(self, jitter=0.0, seed=0):
        self.now_ns, self.thread = ORIGIN_NS, 0
        self._jitter, self._random = jitter, np.random.default_rng(seed)
        self._strings, self._kernels = StringTable(), StringTable()
        self._host, self._submissions, self._labels = [], [], []
        self._free_ns, self._unseen = [0, 0], [[], []]

    def _ns(self, time_us):
        return round(1000 * time_us * np.exp(self._jitter * self._random.standard_normal()))

    def _slice(self, name, start_ns, activity=Activity.USER, category=Category.HOST_API, **more):
        times = {"start_ns": start_ns, "end_ns": self.now_ns, "thread": self.thread}
        kinds = {"name": self._strings.add(name), "activity": activity, "category": category}
        self._host.append(times | kinds | more)
        return len(self._host) - 1

    def call(self, name, activity, time_us, not_before_ns=0, **more):
        start_ns = self.now_ns
        self.now_ns = max(start_ns, not_before_ns) + self._ns(time_us)
        return self._slice(name, start_ns, activity, **more)

    def work(self, time_us):
        self.now_ns += self._ns(time_us)

    @contextmanager
    def span(self, name, category=Category.HOST_SPAN):
        start_ns = self.now_ns
        yield
        self._slice(name, start_ns, category=category)

    @contextmanager
    def label(self, name):
        first = len(self._submissions)
        yield
        self._labels.append((self._strings.add(name), first, len(self._submissions) - 1))

    def compile(self, name, time_us):
        kernel = self._kernels.add(name)
        self.call("vkCreateComputePipelines", Activity.COMPILE, time_us, count=1, kernel=kernel)

    def submit(self, *commands, queue=0, after=None, record_us=RECORD_US):
        self.call("record command buffer", Activity.RECORD, record_us, count=len(commands))
        submit_ns = self.now_ns
        call = self.call("vkQueueSubmit", Activity.SUBMIT, SUBMIT_US)
        ready_ns = max(self._free_ns[queue], after["end_ns"] if after else 0)
        time_ns = max(submit_ns + self._ns(LATENCY_US), ready_ns + self._ns(GAP_US))
        rows = []
        for name, time_us, *size in commands:
            row = {"start_ns": time_ns, "end_ns": time_ns + self._ns(time_us)}
            rows.append(row | self._described(name, *size))
            time_ns = row["end_ns"] + self._ns(GAP_US)
        self._free_ns[queue] = rows[-1]["end_ns"]
        times = {"start_ns": rows[0]["start_ns"], "end_ns": rows[-1]["end_ns"]}
        made = dict(times, submit_ns=submit_ns, queue=queue, call=call, wait=ABSENT, rows=rows)
        self._submissions.append(made)
        self._unseen[queue].append(made)
        return made

    def _described(self, name, size=4096):
        if name == "copy":
            text = self._strings.add("vkCmdCopyBuffer")
            return {"category": Category.GPU_TRANSFER, "name": text, "command": text, "bytes": size}
        texts = {"name": self._strings.add(name), "command": self._strings.add("vkCmdDispatch")}
        groups = {"groups_x": size, "groups_y": 1, "groups_z": 1}
        return texts | groups | {"kernel": self._kernels.add(name)}

    def wait(self, submission=None):
        submission = submission or self._submissions[-1]
        wait = self.call("vkWaitForFences", Activity.WAIT, WAKE_US, submission["end_ns"])
        unseen = self._unseen[submission["queue"]]
        while unseen and unseen[0]["call"] <= submission["call"]:
            unseen.pop(0)["wait"] = wait

    def run(self, *commands, **options):
        self.wait(self.submit(*commands, **options))

    def present(self, time_us, blocks=False):
        not_before_ns = self._free_ns[0] if blocks else 0
        self.call("vkQueuePresentKHR", Activity.PRESENT, time_us, not_before_ns)

    def timeline(self):
        submissions, commands = sorted(self._submissions, key=lambda made: made["queue"]), []
        for number, made in enumerate(submissions):
            made["first"] = len(commands)
            commands += [dict(row, submission=number) for row in made["rows"]]
        labels = []
        for name, first, last in self._labels:
            first, last = self._submissions[first], self._submissions[last]
            rows = {"first_command": first["first"]}
            rows["last_command"] = last["first"] + len(last["rows"]) - 1
            times = {"start_ns": first["start_ns"], "end_ns": last["end_ns"]}
            labels.append(dict(rows | times, name=name, queue=first["queue"]))
        stored = model.Submissions.specs().keys()
        submissions = [{key: made[key] for key in stored & made.keys()} for made in submissions]
        names = self._kernels.strings
        return machine(
            threads=3,
            queues=2,
            strings=self._strings.strings,
            kernels=[model.Kernel(name, "pipeline", f"{n:08x}") for n, name in enumerate(names)],
            host=table(model.HostSlices, self._host),
            submissions=table(model.Submissions, submissions),
            commands=table(model.Commands, commands),
            labels=table(model.Labels, labels),
        )
