"""Pairs the kernels of two programs: by name, then by code, then by place in their sequence."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from vktrace.analysis.diff.runs import Run
from vktrace.analysis.workloads import Identity, Workload
from vktrace.timeline.model import HOLDERS

# A name that is made from code, or from a count of the kernels before, changes with any edit.
_PASSING_NAMES = ("hash", "turn")


@dataclass(frozen=True)
class Match:
    """A kernel of both sides, or one that was added or removed."""

    base: Workload | None
    new: Workload | None
    by: str | None  # "name", "code" or "place"

    @property
    def workload(self) -> Workload:
        workload = self.new or self.base
        assert workload
        return workload


@dataclass(frozen=True)
class _Candidate:
    workload: Workload
    mean_size: float


def lasting_name(workload: Workload) -> str | None:
    """Its name, if an edit to the program would leave that as it is."""
    if workload.kernel:
        return None if workload.kernel.named_by in _PASSING_NAMES else workload.name
    return None if workload.category in HOLDERS else workload.name


def match_work(base: list[Run], new: list[Run]) -> list[Match]:
    """Every kind of work of either side, once."""
    pairing = _Pairing(base, new)
    pairing.pair("name", lambda c: _name(c) and c.workload.identity)
    pairing.pair("name", lambda c: _name(c) and (_name(c), _constants(c)))
    pairing.pair("name", _name)
    pairing.pair("code", lambda c: c.workload.hash or c.workload.name)
    pairing.pair("code", _module)
    # Each pair made is a landmark for the next step.
    pairing.pair(
        "place", lambda c: (_name(c), _constants(c), c.mean_size), at_place=True, several=True
    )
    pairing.pair("place", lambda c: _name(c) or "", at_place=True, several=True)
    pairing.pair("name", _name, several=True)
    # A kernel may get a new name and new code at once. With no landmark, it is another program.
    if any(match.workload.kernel for match in pairing.matches):
        pairing.pair("place", lambda c: True if c.workload.kernel else None, at_place=True)
    removed = [Match(workload, None, None) for workload in pairing.unpaired(0)]
    added = [Match(None, workload, None) for workload in pairing.unpaired(1)]
    return pairing.matches + removed + added


def _name(candidate: _Candidate) -> str | None:
    return lasting_name(candidate.workload)


def _constants(candidate: _Candidate) -> Hashable:
    kernel = candidate.workload.kernel
    return tuple(sorted(kernel.constants.items())) if kernel else ()


def _module(candidate: _Candidate) -> Hashable:
    kernel = candidate.workload.kernel
    return (kernel.code_sha256, kernel.entry) if kernel and kernel.code_sha256 else None


def _candidates(runs: list[Run]) -> dict[Identity, _Candidate]:
    """In order of appearance."""
    found: dict[Identity, _Candidate] = {}
    for run in runs:
        mean_sizes = run.figures.size / run.figures.calls.clip(min=1)
        for workload, mean_size in zip(run.workloads, mean_sizes.tolist(), strict=True):
            if workload.identity not in found:
                found[workload.identity] = _Candidate(workload, mean_size)
    return found


class _Pairing:
    def __init__(self, base: list[Run], new: list[Run]) -> None:
        self.matches: list[Match] = []
        self._sides = _candidates(base), _candidates(new)
        self._match_of: tuple[dict[Identity, int], dict[Identity, int]] = {}, {}

    def unpaired(self, side: int) -> list[Workload]:
        return [
            c.workload for key, c in self._sides[side].items() if key not in self._match_of[side]
        ]

    def pair(
        self,
        by: str,
        key: Callable[[_Candidate], Hashable],
        *,
        at_place: bool = False,
        several: bool = False,
    ) -> None:
        """Pair what is still unpaired and has the same `key`, unless that is None.

        `at_place` asks that they also follow the same pair. A key that leaves a choice pairs
        nothing; with `several`, equally many on both sides pair in order.
        """
        groups: dict[Hashable, tuple[list[Workload], list[Workload]]] = defaultdict(
            lambda: ([], [])
        )
        for side, candidates in enumerate(self._sides):
            last_match = None
            for identity, candidate in candidates.items():
                if identity in self._match_of[side]:
                    last_match = self._match_of[side][identity]
                elif (value := key(candidate)) is not None:
                    place = last_match if at_place else None
                    workload = candidate.workload
                    groups[workload.category, workload.arguments, value, place][side].append(
                        workload
                    )
        for olds, news in groups.values():
            if len(olds) == len(news) and (several or len(olds) == 1):
                for old, young in zip(olds, news, strict=True):
                    self._match_of[0][old.identity] = len(self.matches)
                    self._match_of[1][young.identity] = len(self.matches)
                    self.matches.append(Match(old, young, by))
