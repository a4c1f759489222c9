"""The audit's choice on the programs that suit it least, and what it says a change would gain."""

import random
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from tests.support.inspected import PEAKS, UNITS, Dispatch, run_of
from vktrace.analysis.barriers.audit import audit_barriers
from vktrace.columns import ABSENT
from vktrace.timeline.audit import terms
from vktrace.timeline.audit.ordering import Ordering
from vktrace.timeline.audit.terms import Access, Barrier, Extent, Place, Scope, orders
from vktrace.timeline.journal.descriptors import Binding, Bound, DescriptorSet, Layout
from vktrace.timeline.journal.objects import View
from vktrace.timeline.journal.reach import Reach
from vktrace.timeline.journal.recordings import Command, Constants
from vktrace.timeline.model import Barriers, Dependencies, Resource, Tallies, TallyBindings, Verdict

PLACES = [Place(0, 8, 0), Place(1, 4, 0, offset=4), Place(2, 8, 1)]
USAGES = [terms.STORAGE_READ, terms.STORAGE_WRITE] * 2
USAGES += [terms.COPY_READ, terms.COPY_WRITE, terms.CLEAR_WRITE, terms.INDIRECT_READ]
STAGES = [0x800, 0x800, 0x1000, 0x1800, 0x1802, 0x10000, 0x10000, 0x1, 0x2000, 1 << 32]
ACCESSES = [0, 0x40, 0x20, 0x60, 0x1000, 0x1861, 0x1861, 0x18000, 0x18000, 0x18000]


def some_range(draw, place):
    start = draw.randrange(place.bytes)
    return start, min(start + draw.choice([1, 1, 2, 5]), place.bytes)


def some_barrier(draw):
    def scope():
        place = draw.choice([None] * 6 + PLACES)
        extent = place and Extent(place, *(place.offset + n for n in some_range(draw, place)))
        masks = map(draw.choice, (STAGES, ACCESSES, STAGES, ACCESSES))
        return Scope.of(*masks, extent)

    return Barrier(tuple(scope() for _ in range(draw.choice([1, 2, 3]))))


def some_access(draw):
    """What the audit is told, and what was really touched, which may be less."""
    place = draw.choice(PLACES)
    true = Access(draw.choice(USAGES), place, *some_range(draw, place), exact=True)
    vague = true._replace(start=0, end=place.bytes, exact=False)
    return draw.choice([true] * 14 + [vague, Access(true.usage)]), true


def is_ordered(barriers, earlier, later, byte, visible):
    extent = Extent(earlier.place if earlier.place is later.place else None, byte, byte + 1)
    return orders(barriers, earlier.usage, later.usage, extent, visible)


def bytes_of(access):
    place = access.place
    return {(place.allocation, place.offset + at) for at in range(access.start, access.end)}


def test_whatever_was_ordered_stays_so_without_the_needless():
    dropped = checked = 0
    for seed in range(1500):
        draw, ordering = random.Random(seed), Ordering()
        barriers, accesses = [], []
        ordering.begin_submission(1, awaits_semaphore=False)
        for _ in range(draw.randint(2, 9)):
            for _ in range(draw.choice([0, 1, 1, 2, 3])):
                barriers.append(some_barrier(draw))
                ordering.add_barrier(barriers[-1])
            told, true = some_access(draw)
            ordering.add_command([told])
            accesses.append((len(barriers), true))
        ordering.end_submission()
        ordering.note_seen(1)
        stays = [verdict != Verdict.NEEDLESS for verdict in ordering.verdicts()]
        dropped += stays.count(False)

        for (first, earlier), (stop, later) in combinations(accesses, 2):
            if not (earlier.usage.writes or later.usage.writes):
                continue
            kept = [barriers[n] for n in range(first, stop) if stays[n]]
            for _, byte in bytes_of(earlier) & bytes_of(later):
                pair = earlier, later, byte, not later.usage.writes
                checked += 1
                assert is_ordered(kept, *pair) == is_ordered(barriers[first:stop], *pair), seed
    assert dropped > 3000 and checked > 1500


def test_a_barrier_on_one_buffer_does_not_cover_a_read_through_its_alias():
    whole, alias, _ = PLACES
    ordering = Ordering()
    ordering.begin_submission(1, awaits_semaphore=False)
    ordering.add_command([Access(terms.STORAGE_READ, alias, 0, 4, exact=True)])
    ordering.add_command([Access(terms.STORAGE_READ, whole, 4, 8, exact=True)])
    for extent in None, Extent(whole, 0, 8):
        ordering.add_barrier(Barrier((Scope.of(0x800, 0x20, 0x800, 0x40, extent),)))
    ordering.add_command([Access(terms.STORAGE_WRITE, whole, 4, 8, exact=True)])
    ordering.end_submission()
    ordering.note_seen(1)
    assert [*ordering.verdicts()] == [Verdict.NEEDED, Verdict.NEEDLESS]


@pytest.mark.parametrize("hidden_by", ["nothing", "address", "no count", "descriptor buffer"])
def test_what_hides_a_dispatch_makes_its_barriers_unknown(hidden_by):
    layout = Layout({0: Binding(7, 1)})
    sets = (Bound(DescriptorSet(layout, {(0, 0): View(PLACES[2], 0, 8)})),)
    command = Command(0, 1, None if hidden_by == "descriptor buffer" else sets, Constants(), ())
    traffic = {"bytes_read": 4, "bytes_written": 0}
    kind, at = (Resource.POINTER, ABSENT) if hidden_by == "address" else (Resource.BUFFER, 0)
    bindings = TallyBindings.of(1, tally=0, resource=kind, set=at, binding=at, element=0, **traffic)
    reach = Reach(Tallies.of(1, **traffic), bindings)

    ordering = Ordering()
    ordering.begin_submission(1, awaits_semaphore=False)
    ordering.add_command([Access(terms.STORAGE_WRITE, PLACES[0], 0, 8, exact=True)])
    ordering.add_barrier(Barrier((Scope.of(0x800, 0x40, 0x800, 0x60, None),)))
    ordering.add_command(reach.of_dispatch(command, ABSENT if hidden_by == "no count" else 0))
    ordering.end_submission()
    ordering.note_seen(1)
    assert [*ordering.verdicts()] == [
        Verdict.NEEDLESS if hidden_by == "nothing" else Verdict.UNKNOWN
    ]


@pytest.mark.parametrize(
    ("groups", "software", "gain_ns"),
    [(1, False, 21_000), (UNITS * 6, False, 13_500), (10_000, False, 1000), (1, True, 1000)],
)
def test_the_gain_is_the_overlap_that_the_device_has_room_for(groups, software, gain_ns):
    """The first two may overlap, and the third reads what the first wrote. Gaps are of 1 µs."""
    times_ns = {"a": 30_000, "b": 20_000, "c": 5000}
    timeline = run_of([Dispatch(name, ns, groups) for name, ns in times_ns.items()])
    timeline.devices = [replace(timeline.devices[0], peaks=PEAKS, software=software)]
    verdicts = np.array([Verdict.NEEDLESS, Verdict.NEEDED])
    timeline.barriers = Barriers.of(
        2, submission=0, next_command=[1, 2], stages=0, verdict=verdicts
    )
    timeline.dependencies = Dependencies.of(reader=[2], writer=[0])

    audit = audit_barriers(timeline)
    assert [(g.before, g.after, g.gain_ns) for g in audit.groups] == [("a", "b", gain_ns)]
    assert (audit.chain.commands, audit.chain.duration_ns) == (2, 35_000)
