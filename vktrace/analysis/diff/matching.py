"""Pairs the kernels of two programs: by name, then by code, then by place in their sequence."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from vktrace.analysis.diff.runs import Run
from vktrace.analysis.work import Identity, Work
from vktrace.timeline.model import HOLDERS

# A name that is made from code, or from a count of the kernels before, changes with any edit.
_PASSING_NAMES = ("hash", "turn")


@dataclass(frozen=True)
class Match:
    """A kernel of both sides, or one that was added or removed."""

    base: Work | None
    new: Work | None
    by: str | None  # "name", "code" or "place"

    @property
    def work(self) -> Work:
        work = self.new or self.base
        assert work
        return work


@dataclass(frozen=True)
class _Candidate:
    work: Work
    mean_size: float


def lasting_name(work: Work) -> str | None:
    """Its name, if an edit to the program would leave that as it is."""
    if work.kernel:
        return None if work.kernel.named_by in _PASSING_NAMES else work.name
    return None if work.category in HOLDERS else work.name


def match_work(base: list[Run], new: list[Run]) -> list[Match]:
    """Every kind of work of either side, once."""
    pairing = _Pairing(base, new)
    pairing.pair("name", lambda c: _name(c) and c.work.identity)
    pairing.pair("name", lambda c: _name(c) and (_name(c), _constants(c)))
    pairing.pair("name", _name)
    pairing.pair("code", lambda c: c.work.hash or c.work.name)
    pairing.pair("code", _module)
    # Each pair made is a landmark for the next step.
    pairing.pair(
        "place", lambda c: (_name(c), _constants(c), c.mean_size), at_place=True, several=True
    )
    pairing.pair("place", lambda c: _name(c) or "", at_place=True, several=True)
    pairing.pair("name", _name, several=True)
    # A kernel may get a new name and new code at once. With no landmark, it is another program.
    if any(match.work.kernel for match in pairing.matches):
        pairing.pair("place", lambda c: True if c.work.kernel else None, at_place=True)
    removed = [Match(work, None, None) for work in pairing.unpaired(0)]
    added = [Match(None, work, None) for work in pairing.unpaired(1)]
    return pairing.matches + removed + added


def _name(candidate: _Candidate) -> str | None:
    return lasting_name(candidate.work)


def _constants(candidate: _Candidate) -> Hashable:
    kernel = candidate.work.kernel
    return tuple(sorted(kernel.constants.items())) if kernel else ()


def _module(candidate: _Candidate) -> Hashable:
    kernel = candidate.work.kernel
    return (kernel.code_sha256, kernel.entry) if kernel and kernel.code_sha256 else None


def _candidates(runs: list[Run]) -> dict[Identity, _Candidate]:
    """In order of appearance."""
    found: dict[Identity, _Candidate] = {}
    for run in runs:
        mean_sizes = run.figures.size / run.figures.calls.clip(min=1)
        for work, mean_size in zip(run.works, mean_sizes.tolist(), strict=True):
            if work.identity not in found:
                found[work.identity] = _Candidate(work, mean_size)
    return found


class _Pairing:
    def __init__(self, base: list[Run], new: list[Run]) -> None:
        self.matches: list[Match] = []
        self._sides = _candidates(base), _candidates(new)
        self._match_of: tuple[dict[Identity, int], dict[Identity, int]] = {}, {}

    def unpaired(self, side: int) -> list[Work]:
        return [c.work for key, c in self._sides[side].items() if key not in self._match_of[side]]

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
        groups: dict[Hashable, tuple[list[Work], list[Work]]] = defaultdict(lambda: ([], []))
        for side, candidates in enumerate(self._sides):
            last_match = None
            for identity, candidate in candidates.items():
                if identity in self._match_of[side]:
                    last_match = self._match_of[side][identity]
                elif (value := key(candidate)) is not None:
                    place = last_match if at_place else None
                    work = candidate.work
                    groups[work.category, work.arguments, value, place][side].append(work)
        for olds, news in groups.values():
            if len(olds) == len(news) and (several or len(olds) == 1):
                for old, young in zip(olds, news, strict=True):
                    self._match_of[0][old.identity] = len(self.matches)
                    self._match_of[1][young.identity] = len(self.matches)
                    self.matches.append(Match(old, young, by))
