"""Tells when a Tracer's options came too late for its devices or its command buffers."""

import numpy as np

from vktrace.capture import records
from vktrace.capture.reader import ProcessCapture
from vktrace.capture.records import Ability, OperationKind
from vktrace.timeline.model import Notice, TimelineData
from vktrace.tracing.session import Session
from vktrace.tracing.settings import Settings


def note_late_options(
    timeline: TimelineData, process: ProcessCapture, settings: Settings, session: Session
) -> None:
    queues, devices = process[records.Queue], process[records.Device]
    used = queues["device"][np.isin(queues["id"], process.recent(records.Submission)["queue"])]
    wanted = devices["wanted"][np.isin(devices["id"], used)]
    late = []
    if settings.counters and not (wanted & Ability.PIPELINE_STATISTICS).all():
        late.append("counters=True")
    if settings.timing == "shader" and not (wanted & Ability.SHADER_CLOCK).all():
        late.append("timing='shader'")
        if not (wanted & Ability.SHADER_CLOCK).any():
            timeline.timing = "commands"
    if late:
        options = ", ".join(late)
        message = (
            f"{options} came too late for a device that already existed. "
            f"Call vktrace.enable({options}) before creating it."
        )
        timeline.notices.append(Notice("options", message))

    kinds = process[records.Operation]["kind"][process.recent(records.Call)["operation"]]
    recorded = np.count_nonzero(kinds == OperationKind.RECORD)
    if recorded and settings not in session.recorded_under:
        session.recorded_under.append(settings)
    earlier = {(s.timing, s.counters) for s in (session.defaults, *session.recorded_under)}
    others = earlier - {(settings.timing, settings.counters)}
    if late or not others:
        return
    if len(np.unique(process.recent(records.Execution)["first_command"])) > recorded:
        message = (
            "Some command buffers were recorded before this Tracer began, perhaps with other "
            "`timing` or `counters`, and they keep those. Give the options to vktrace.enable()."
        )
        timeline.notices.append(Notice("options", message))
