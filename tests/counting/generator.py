"""Writes random shaders with tangled control flow, and runs each in Python to count its work.

A statement is its lines of GLSL and a function that does the same to an `Invocation`.
"""

import random
from collections import Counter
from dataclasses import dataclass, field

from tests.counting.kernels import Case

BREAK, CONTINUE, RETURN = "break", "continue", "return"
GROUPS = 3


@dataclass
class Work:
    flops: Counter = field(default_factory=Counter)  # by line
    reads: list = field(default_factory=list)  # indexes into `a`
    writes: list = field(default_factory=list)


@dataclass
class Invocation:
    index: int
    state: int
    work: Work

    def draw(self, below):
        self.state = (self.state * 1664525 + 1013904223) % 2**32
        return (self.state >> 16) % below


class Shader:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.size = self.rng.choice((1, 5, 32, 48, 64))
        self.lines = [
            f"SIZE({self.size}, 1) uint state; float x;",
            "uint draw(uint below) {",
            "state = state * 1664525u + 1013904223u; return (state >> 16) % below; }",
        ]
        self.functions = []
        for number in range(2):
            self.lines.append(f"void step{number}() {{")
            self.functions.append(self.block(1, in_loop=False))
            self.lines.append("}")
        self.lines.append("void main() { state = I * 77u + n[I]; x = float(state & 3u);")
        self.main = self.block(2, in_loop=False)
        self.lines.append("}")

    def case(self):
        return Case("\n".join(self.lines), (GROUPS, 1))

    def work(self):
        work = Work()
        for index in range(GROUPS * self.size):
            self.main(Invocation(index, index * 77 + index % 7, work))
        return work

    def block(self, depth, in_loop):
        kinds = [self.add, self.store, *[self.branch, self.loop, self.switch] * (depth > 0)]
        kinds += [self.leave, *[self.call] * bool(self.functions)]
        count = self.rng.randint(2 if depth else 1, 3)
        statements = [self.rng.choice(kinds)(depth - 1, in_loop) for _ in range(count)]
        return lambda it: next(filter(None, (statement(it) for statement in statements)), None)

    def add(self, *_):
        offset, fused = self.rng.randrange(500), self.rng.random() < 0.5
        value = f"a[{offset} + draw(9)]"
        self.lines.append(f"x = fma(x, 0.5, {value});" if fused else f"x = x + {value};")
        line = len(self.lines)

        def run(it):
            it.work.reads.append(offset + it.draw(9))
            it.work.flops[line] += 1 + fused

        return run

    def store(self, *_):
        self.lines.append("y[I] = x;")
        return lambda it: it.work.writes.append(it.index)

    def leave(self, _, in_loop):
        way = self.rng.choice((BREAK, CONTINUE, RETURN) if in_loop else (RETURN,))
        self.lines.append(f"if (draw(5) == 0) {way};")
        return lambda it: way if it.draw(5) == 0 else None

    def call(self, *_):
        number = self.rng.randrange(len(self.functions))
        self.lines.append(f"step{number}();")
        return lambda it: self.functions[number](it) and None

    def branch(self, depth, in_loop):
        self.lines.append("if (draw(2) == 0 || draw(3) == 0) {")
        first = self.block(depth, in_loop)
        self.lines.append("} else {")
        second = self.block(depth, in_loop) if self.rng.random() < 0.5 else lambda it: None
        self.lines.append("}")
        return lambda it: (first if it.draw(2) == 0 or it.draw(3) == 0 else second)(it)

    def loop(self, depth, _):
        self.lines.append("for (uint left = draw(4); left > 0; left--) {")
        body = self.block(depth, in_loop=True)
        self.lines.append("}")

        def run(it):
            for _ in range(it.draw(4)):
                if (way := body(it)) in (BREAK, RETURN):
                    return way if way == RETURN else None
            return None

        return run

    def switch(self, depth, _):
        """The first case falls through to the second."""
        cases = []
        for opening in ("switch (draw(4)) { case 0:", "case 1:", "break; case 2:"):
            self.lines.append(opening)
            cases.append(self.block(min(depth, 1), in_loop=False))
        self.lines.append("}")

        def run(it):
            taken = (cases[:2], cases[1:2], cases[2:], [])[it.draw(4)]
            return next(filter(None, (case(it) for case in taken)), None)

        return run
