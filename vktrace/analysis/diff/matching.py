"""Pairs the kernels of two programs: by name, then by code, then by place in their sequence."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from vktrace.analysis.diff.runs import WorkRun
from vktrace.analysis.work import Identity, Work
from vktrace.timeline.model import Category

_Key = Callable[[WorkRun], Hashable]


@dataclass(frozen=True)
class Match:
    base: Work
    new: Work
    by: str  # "name", "code" or "place"


def _name(run: WorkRun) -> str | None:
    """None for work whose name is made from its code, and so changes with any edit."""
    work = run.work
    nameless = (
        work.kernel.named_by == "hash" if work.kernel else work.category == Category.GPU_BATCH
    )
    return None if nameless else work.name


def _constants(run: WorkRun) -> Hashable:
    return tuple(sorted(run.work.kernel.constants.items())) if run.work.kernel else ()


def _module(run: WorkRun) -> Hashable:
    kernel = run.work.kernel
    return (kernel.code_sha256, kernel.entry) if kernel and kernel.code_sha256 else None


def match_work(base: list[WorkRun], new: list[WorkRun]) -> list[Match]:
    """Both lists are in order of appearance. A key that leaves a choice pairs nothing."""
    matches: list[Match] = []
    numbers: tuple[dict[Identity, int], dict[Identity, int]] = ({}, {})

    def pair(by: str, key: _Key, *, at_place: bool = False, several: bool = False) -> None:
        groups: dict[Hashable, tuple[list[Work], list[Work]]] = defaultdict(lambda: ([], []))
        for side, runs in enumerate((base, new)):
            after = None  # the last pair before this work
            for run in runs:
                if run.work.identity in numbers[side]:
                    after = numbers[side][run.work.identity]
                elif (value := key(run)) is not None:
                    groups[run.work.category, value, at_place and (after,)][side].append(run.work)
        for olds, news in groups.values():
            if len(olds) == len(news) and (several or len(olds) == 1):
                for old, young in zip(olds, news, strict=True):
                    numbers[0][old.identity] = numbers[1][young.identity] = len(matches)
                    matches.append(Match(old, young, by))

    pair("name", lambda run: _name(run) and run.work.identity)
    pair("name", lambda run: _name(run) and (_name(run), _constants(run)))
    pair("name", _name)
    pair("code", lambda run: run.work.hash or run.work.name)
    pair("code", _module)

    def kin(run: WorkRun) -> str:
        return _name(run) or ""

    def looks(run: WorkRun) -> Hashable:
        return kin(run), _constants(run), frozenset(run.cells)

    # Each pair made is a landmark for the next step. Kernels of different names never pair.
    pair("place", looks, at_place=True, several=True)
    pair("place", kin, at_place=True, several=True)
    pair("name", _name, several=True)
    return matches
