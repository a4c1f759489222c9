import numpy as np
import pytest

from vktrace.capture.slot_sizes import LEAN_SLOT
from vktrace.spirv.slots import decode

WRAP = 1 << 32
NOW = 1_800_000_000_000_000_000 // WRAP * WRAP + 5000
SECOND = 10**9


def slot(bits, own, shared=(), groups=0, narrow=False):
    """The words that a shader leaves. `own` holds (start, end, unit), `shared` (start, end)."""
    lost = min(start for start, *_ in [*own, *shared]) // WRAP * WRAP if narrow else 0
    entries = [(0, 0)] * (1 << bits)
    for row, (start, end, unit) in enumerate(own):
        entries[row * (2 if groups else 1)] = ((start - lost << 16 | unit + 2) % 2**64, end - lost)
    for row, (start, end) in enumerate(shared):
        entries[2 * row + 1] = (2**64 - 1 - (start - lost), end - lost)
    latest = max(end for _, end in entries) if narrow else 0
    return bits, [groups, latest, *(word for entry in entries for word in entry)], narrow


def lone(start, end, narrow=True):
    return slot(0, [(start, end, -1)], narrow=narrow)


def decoded(slots, stamps):
    values, starts = [7], []
    for _, words, _ in slots:
        starts.append(len(values))
        values += [*words, 7]
    begin, end = np.broadcast_to(np.array(stamps, np.uint64), (len(slots), 2)).T
    bits = np.array([bits for bits, *_ in slots], np.uint8)
    narrow = any(narrow for *_, narrow in slots)
    return decode(np.array(values, np.uint64), np.array(starts, np.int64), bits, begin, end, narrow)


def spans(result):
    rows = zip(result.start_tick.tolist(), result.end_tick.tolist(), result.valid, strict=True)
    return [(start, end) if valid else None for start, end, valid in rows]


def samples(result):
    columns = (result.sample_start_tick, result.sample_end_tick, result.sample_unit)
    return list(zip(*(column.tolist() for column in columns), strict=True))


@pytest.mark.parametrize("narrow", [False, True])
@pytest.mark.parametrize("t", [NOW, NOW + WRAP - 5050, (NOW >> 48 << 48) - 50, 10])
def test_spans_and_samples_come_out_whole_across_any_wrap(t, narrow):
    few = [(t + 20, t + 60, 131), (t + 10, t + 40, 0), (t + 70, t + 90, -1)]
    picked = [(t + 30, t + 80, 4)]
    many = slot(2, picked, [(t + 5, t + 70), (t + 25, t + 95)], 5_000_000_000, narrow)
    result = decoded([slot(2, few, narrow=narrow), (1, [0] * 6, narrow), many], (t, t + 100))
    assert spans(result) == [(t + 10, t + 90), None, (t + 5, t + 95)]
    assert result.written.tolist() == [True, False, True]
    assert result.groups.tolist() == [3, 0, 5_000_000_000]
    assert result.sampled.tolist() == [False, False, True]
    assert result.sample_dispatch.tolist() == [0, 0, 0, 2]
    assert samples(result) == few + picked


@pytest.mark.parametrize("narrow", [False, True])
def test_times_outside_their_stamps_are_dropped_with_their_samples(narrow):
    times = [(NOW + 10, NOW + 20), (NOW - 4000, NOW + 20), (NOW, NOW + 9000), (NOW + 30, NOW + 40)]
    others = [(NOW + 200, NOW + 300)]
    result = decoded([lone(*t, narrow) for t in times + others], [(NOW, NOW + 100)] * 4 + others)
    assert spans(result) == [times[0], None, None, times[3], *others]
    assert result.written.all()
    assert result.sample_dispatch.tolist() == [0, 3, 4]


@pytest.mark.parametrize("narrow", [False, True])
def test_lean_slots_give_spans_among_others_and_no_samples(narrow):
    def lean(start, end):
        lost = NOW // WRAP * WRAP - WRAP if narrow else 0
        return LEAN_SLOT, [2**64 - 1 - (start - lost), end - lost], narrow

    never_ran, never_began = (LEAN_SLOT, [0, 0], narrow), (LEAN_SLOT, [0, NOW + 9], narrow)
    slots = [lean(NOW + 5, NOW + 50), lone(NOW + 7, NOW + 9, narrow), never_ran, never_began]
    result = decoded(slots, (NOW, NOW + 100))
    assert spans(result) == [(NOW + 5, NOW + 50), (NOW + 7, NOW + 9), None, None]
    assert result.written.tolist() == [True, True, False, True]
    assert result.sample_dispatch.tolist() == [1]


def test_a_coarse_clock_is_held_to_its_stamps():
    result = decoded([lone(NOW - 900, NOW + 124, narrow=False)], (NOW, NOW + 500))
    assert spans(result) == [(NOW, NOW + 124)]
    assert samples(result) == [(NOW, NOW + 124, -1)]


def test_a_workgroup_that_never_ended_spoils_its_dispatch():
    bits, words, _ = slot(1, [(NOW, NOW + 5, 0), (NOW + 1, NOW + 6, 0)])
    words[-1] = 0
    result = decoded([(bits, words, False)], (NOW, NOW + 100))
    assert (spans(result), result.written.tolist(), samples(result)) == ([None], [True], [])


def test_a_narrow_clock_is_followed_through_a_long_busy_run():
    times = [(NOW + n * SECOND + 50, NOW + (n + 1) * SECOND) for n in range(12)]
    times.append((NOW + 13 * SECOND, NOW + 23 * SECOND))
    result = decoded([lone(*t) for t in times], (NOW, NOW + 23 * SECOND + 99))
    assert spans(result) == times
    assert samples(result) == [(*t, -1) for t in times]


def test_overlap_on_a_narrow_clock_is_kept_in_a_short_run():
    times = [(NOW + 500, NOW + 900), (NOW + 100, NOW + 700)]
    assert spans(decoded([lone(*t) for t in times], (NOW, NOW + SECOND))) == times


def test_a_run_with_room_for_an_unseen_wrap_is_not_guessed():
    idle = [lone(NOW + 10, NOW + 20), lone(NOW + 5 * SECOND, NOW + 5 * SECOND + 10)]
    assert spans(decoded(idle, (NOW, NOW + 5 * SECOND + 20))) == [None, None]
    # One workgroup ran for 5.29 s, which reads as 0.995 s, so another's 1 s seems to be the end.
    cut_short = [lone(NOW, NOW + 50), lone(NOW + 100, NOW + SECOND)]
    assert spans(decoded(cut_short, (NOW, NOW + 5_290_000_200))) == [None, None]


def test_one_dispatchs_early_end_does_not_vouch_for_a_later_one():
    cut_short = [lone(NOW, NOW + 50), lone(NOW + 100, NOW + SECOND // 10)]
    bounds = [(NOW, NOW + SECOND // 5), (NOW, NOW + SECOND // 10 + WRAP + 99)]
    assert spans(decoded(cut_short, bounds)) == [(NOW, NOW + 50), None]


def test_a_narrow_clock_with_no_link_is_not_believed_where_it_happens_to_fit():
    stamps = [(NOW + n * SECOND, NOW + n * SECOND + 1000) for n in range(5)]
    slots = [lone(NOW + 10 + n * 777_777, NOW + 20 + n * 777_777) for n in range(5)]
    assert not decoded(slots, stamps).valid.any()


def test_many_slots_of_mixed_sizes_decode_as_they_were_made():
    rng = np.random.default_rng(3)
    dispatches = []
    for bits in rng.integers(0, 11, 900).tolist():
        starts = rng.integers(0, 10**6, rng.integers(1, 2**bits + 1)).tolist()
        dispatches.append((bits, [(NOW + s, NOW + s + s % 977, s % 132) for s in starts]))
    result = decoded([slot(*dispatch) for dispatch in dispatches], (NOW, NOW + SECOND))
    groups = [own for _, own in dispatches]
    assert spans(result) == [(min(own)[0], max(end for _, end, _ in own)) for own in groups]
    assert samples(result) == [group for own in groups for group in own]
    assert np.bincount(result.sample_dispatch).tolist() == [len(own) for own in groups]


def test_a_long_run_keeps_exact_spans_and_an_even_share_of_workgroups(monkeypatch):
    monkeypatch.setattr("vktrace.spirv.slots._ROOMY_ENTRIES", 512)
    many = [(NOW + number, NOW + 1000 + number, number) for number in range(256)]
    result = decoded([slot(8, many)] * 7 + [slot(8, many[:20])], (NOW, NOW + SECOND))
    assert spans(result) == [(NOW, NOW + 1255)] * 7 + [(NOW, NOW + 1019)]
    assert result.groups.tolist() == [256] * 7 + [20]
    assert result.sampled.tolist() == [True] * 7 + [False]
    assert np.bincount(result.sample_dispatch).tolist() == [64] * 7 + [20]
    assert sorted(samples(result)[:256]) == many


def test_noise_and_missing_slots_give_no_times():
    values = np.random.default_rng(4).integers(0, 2**64, 5000, np.uint64)
    starts = np.array([-1, 0, 100, 4999, 10**9, 200])
    stamps = np.full(6, NOW, np.uint64)
    result = decode(
        values, starts, np.array([0, 0, 10, 0, 0, 200], np.uint8), stamps, stamps + 99, False
    )
    assert not result.valid.any()
    assert result.written.tolist() == [False, True, True, False, False, False]
    assert spans(decoded([], (NOW, NOW))) == []
