"""The whole run: a lane for each host activity, each queue and each costly kernel."""

from matplotlib.figure import Figure

from vktrace.analysis.steps.parts import PART_OF_ACTIVITY
from vktrace.columns import Mask
from vktrace.report.pictures.lanes import Lane, cover_of_all, lanes_figure
from vktrace.report.pictures.style import PART_COLOURS, SPAN_COLOUR, WAIT_COLOUR
from vktrace.report.pictures.work_lanes import work_lanes
from vktrace.timeline.model import Activity, Category, TimelineData
from vktrace.timeline.window import bounds_ns

ACTIVITY_COLOURS = {activity: PART_COLOURS[part] for activity, part in PART_OF_ACTIVITY.items()}
ACTIVITY_COLOURS[Activity.WAIT] = WAIT_COLOUR

_ACTIVITY_TITLES = {
    Activity.COMPILE: "compiling",
    Activity.REWRITE: "vktrace rewriting",
    Activity.ALLOCATE: "allocating",
    Activity.COPY: "copying images",
    Activity.RECORD: "recording",
    Activity.SUBMIT: "submitting",
    Activity.WAIT: "waiting",
    Activity.PRESENT: "presenting or acquiring",
}


def measured_activities(timeline: TimelineData) -> list[Activity]:
    unmeasured = None if timeline.recording_measured else Activity.RECORD
    return [activity for activity in _ACTIVITY_TITLES if activity != unmeasured]


def whole_run_figure(timeline: TimelineData) -> Figure:
    host, bounds = timeline.host, bounds_ns(timeline)

    def on_host(title: str, colour: str, rows: Mask) -> Lane:
        shares = cover_of_all(host.start_ns[rows], host.end_ns[rows], bounds)
        return Lane(f"host {title}", [(colour, shares)])

    lanes = [
        on_host("Python functions", SPAN_COLOUR, host.category == Category.HOST_PYTHON),
        on_host("spans", SPAN_COLOUR, host.category == Category.HOST_SPAN),
        *(
            on_host(_ACTIVITY_TITLES[kind], ACTIVITY_COLOURS[kind], host.activity == kind)
            for kind in measured_activities(timeline)
        ),
    ]
    return lanes_figure([*lanes, *work_lanes(timeline, bounds)], bounds, "the trace's start")
