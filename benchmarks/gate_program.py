"""The program that benchmarks.gate records: `gate_program.py same|slowed ROUNDS LOCK_FILE`.

Each round runs 50 nameless kernels once, and four named ones about ten times. In the slowed
program one small nameless kernel does 50% more work. Each named kernel does 30% more in all, in a
way of its own that its name tells. Their calls are drawn afresh in every run.
"""

import fcntl
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

NAMELESS_STEPS = [1, 4, 16, 64, 256, *np.geomspace(1500, 9000, 45).astype(int).tolist()]
EDITED = 5  # the smallest kernel whose time is mostly its own work, not its launch
NAMED_STEPS = 3000
CALLS_A_ROUND = 10
ROUNDS = 20


class Call(NamedTuple):
    percent: int  # of its kernel's steps
    groups: int = 1


def named_calls(slowed: bool, count: int) -> dict[str, list[Call]]:
    random = np.random.default_rng()

    def mixed(*kinds: Call, count: int = count) -> list[Call]:
        return [kinds[place % len(kinds)] for place in random.permutation(count)]

    plain = Call(100)
    return {
        "rare": mixed(*[plain] * 49, Call(1600) if slowed else plain),
        "shuffled": mixed(*map(Call, (50, 50, 100, 100, 350 if slowed else 200))),
        "one shape": mixed(plain, plain, plain, Call(125 if slowed else 50, groups=2)),
        "varying count": mixed(
            plain, Call(160) if slowed else plain, count=round(count * random.uniform(0.8, 1.2))
        ),
    }


def main(kind: str, rounds: int, lock: str) -> None:
    from vktrace.compute import Device

    slowed = kind == "slowed"
    code = Path(__file__).with_name("gate.spv").read_bytes()
    steps = [n * 3 // 2 if slowed and i == EDITED else n for i, n in enumerate(NAMELESS_STEPS)]
    with Device() as device:
        values = device.empty(1024, np.uint32)
        sequences = [device.sequence() for _ in range(rounds)]
        for count in steps:
            kernel = device.kernel(code, constants={0: count})
            for sequence in sequences:
                sequence.dispatch(kernel, [values], groups=1, push=[100])
        for number, (name, calls) in enumerate(named_calls(slowed, rounds * CALLS_A_ROUND).items()):
            kernel = device.kernel(code, name=name, constants={0: NAMED_STEPS + number})
            for place, call in enumerate(calls):
                sequences[place % rounds].dispatch(kernel, [values], call.groups, [call.percent])
        # Runs may start up side by side, but they take turns on the device.
        with Path(lock).open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            for sequence in sequences:
                sequence.eval()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
