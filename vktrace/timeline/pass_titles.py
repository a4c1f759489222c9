"""Tells render passes apart by their label, size, attachments and pipelines."""

import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from vktrace.columns import I64, StringTable, number_distinct, pick, scrambled
from vktrace.text import some
from vktrace.timeline.attributes import attributes_of
from vktrace.timeline.model import Category, Commands, TimelineData

_LISTED_PIPELINES = 2
# A game's pass draws with other pipelines as things come into view. Where the passes into one
# target have more sets of pipelines than this, those with much in common are one pass.
_MOST_EXACT_SETS = 4
_LEAST_SHARE_IN_COMMON = 0.5
_MOST_LEADERS_OF_A_PIPELINE = 8  # bounds the rows, and the time, if no two sets are much alike

_Pipelines = frozenset[str]  # their titles


@dataclass(frozen=True)
class _Target:
    label: str
    surface: str  # such as `1280×720 B8G8R8A8_UNORM + D32_SFLOAT`; format 1 does not know it


def title_passes(timeline: TimelineData, commands: Commands, strings: StringTable) -> Commands:
    """`commands` are the timeline's, with their draws already titled."""
    passes = np.flatnonzero(commands.category == Category.GPU_PASS)
    if not len(passes):
        return commands
    target_of, targets = _targets(replace(timeline, commands=commands.take(passes)))
    set_of, sets = _pipeline_sets(commands, passes, strings.strings)
    kind_of, examples = number_distinct(target_of, set_of)
    kinds = [(targets[target_of[row]], sets[set_of[row]]) for row in examples]

    runs: dict[_Target, Counter[_Pipelines]] = defaultdict(Counter)
    for (target, pipelines), count in zip(kinds, np.bincount(kind_of).tolist(), strict=True):
        runs[target][pipelines] += count
    titles = {target: _titles(target, counts) for target, counts in runs.items()}
    name = commands.name.copy()
    name[passes] = strings.add_all(titles[target][used] for target, used in kinds)[kind_of]
    return replace(commands, name=name)


def _targets(passes: TimelineData) -> tuple[I64, list[_Target]]:
    numbers, examples = number_distinct(passes.commands.attributes)
    attributes = attributes_of(passes)

    def target(row: int) -> _Target:
        facts = {name: values[picks[row]] for name, (values, picks) in attributes.items()}
        size = f"{facts['width']}×{facts.get('height')}" if facts.get("width") else ""
        surface = f"{size} {facts.get('attachments') or ''}".strip()
        return _Target(str(facts.get("label") or ""), surface)

    return numbers, list(map(target, examples))


def _pipeline_sets(
    commands: Commands, passes: I64, strings: list[str]
) -> tuple[I64, list[_Pipelines]]:
    """Each pass's place in a list of the sets of pipelines that draws use.

    A draw whose pipeline is not known stands for it with its own title.
    """
    in_pass = pick(commands.category, commands.parent, 0) == Category.GPU_PASS
    draws = np.flatnonzero(in_pass & (commands.category == Category.GPU_DRAW))
    draws = np.sort(draws[number_distinct(commands.parent[draws], commands.name[draws])[1]])
    owner, names = np.searchsorted(passes, commands.parent[draws]), commands.name[draws]

    # Passes that use the same pipelines get the same sum.
    sums = np.zeros(len(passes), np.uint64)
    np.add.at(sums, owner, scrambled(len(strings))[names])
    _, examples, numbers = np.unique(sums, return_index=True, return_inverse=True)
    first, stop = np.searchsorted(owner, examples), np.searchsorted(owner, examples, "right")
    texts = np.array(strings, object)[names]
    sets = [frozenset(texts[a:b]) for a, b in zip(first, stop, strict=True)]
    return numbers, sets


def _titles(target: _Target, runs: Counter[_Pipelines]) -> dict[_Pipelines, str]:
    """The title of the passes into one target, by their pipelines."""
    leader_of = _leaders(runs)
    sizes = Counter(leader_of.values())
    lists = {leader: _listed(leader, is_exact=size == 1) for leader, size in sizes.items()}
    uses = Counter(lists.values())

    def title(leader: _Pipelines) -> str:
        pipelines = lists[leader]
        if uses[pipelines] > 1:
            pipelines += f" [{zlib.crc32(repr(sorted(leader)).encode()):08x}]"
        words = pipelines
        if target.label:
            words = f"{target.label}: {pipelines}" if len(sizes) > 1 else target.label
        return f"pass: {words} ({target.surface})" if target.surface else f"pass: {words}"

    titles = {leader: title(leader) for leader in sizes}
    return {pipelines: titles[leader] for pipelines, leader in leader_of.items()}


def _leaders(runs: Counter[_Pipelines]) -> dict[_Pipelines, _Pipelines]:
    """For each set of pipelines, the more usual one that it is counted with, or else itself."""
    if len(runs) <= _MOST_EXACT_SETS:
        return {pipelines: pipelines for pipelines in runs}
    leader_of = {}
    leaders: list[_Pipelines] = []
    leaders_using: dict[str, list[int]] = defaultdict(list)
    for pipelines, _ in runs.most_common():
        places = [leaders_using[name] for name in sorted(pipelines)]
        with_room = [place for place in places if len(place) < _MOST_LEADERS_OF_A_PIPELINE]
        for number, in_common in Counter(chain.from_iterable(places)).most_common(1):
            closest = leaders[number]
            if in_common >= _LEAST_SHARE_IN_COMMON * len(pipelines | closest) or not with_room:
                leader_of[pipelines] = closest
        if pipelines not in leader_of:
            for place in with_room:
                place.append(len(leaders))
            leaders.append(pipelines)
            leader_of[pipelines] = pipelines
    return leader_of


def _listed(pipelines: _Pipelines, is_exact: bool) -> str:
    names = sorted(pipelines)
    text = some(names if is_exact else names[:_LISTED_PIPELINES], _LISTED_PIPELINES) or "no draws"
    return text if is_exact else f"{text} and others"
