"""Chooses the fewest blocks to count, and works out how often every other block runs.

What flows into a junction flows out again. So in a graph whose nodes are the junctions and whose
edges are the blocks, the blocks outside a spanning tree settle the rest (Knuth and Stevenson,
"Optimal measurement points for program frequency counts", 1973).
"""

from collections import Counter, defaultdict
from collections.abc import Hashable

from vktrace.spirv.counting.code import Function

# How often a block runs: a sum of counted blocks' runs, each given by its label and its sign.
Runs = tuple[tuple[int, int], ...]


class _Sets:
    def __init__(self) -> None:
        self._parents: dict[Hashable, Hashable] = {}

    def find(self, item: Hashable) -> Hashable:
        while (parent := self._parents.get(item, item)) != item:
            self._parents[item] = self._parents.get(parent, parent)  # halves the path
            item = parent
        return item

    def join(self, one: Hashable, other: Hashable) -> bool:
        """False if they were in one set already."""
        one, other = self.find(one), self.find(other)
        self._parents[one] = other
        return one != other


def runs_of_blocks(function: Function) -> dict[int, Runs]:
    """For the label of each block that can be reached."""
    junctions = _junctions(function)
    runs: dict[int, Counter[int]] = {}
    surplus: dict[Hashable, Counter[int]] = defaultdict(Counter)  # of what is known to flow in
    tree, tree_blocks = _Sets(), defaultdict(list)
    for label, (before, after) in junctions.items():
        if tree.join(before, after):
            tree_blocks[before].append(label)
            tree_blocks[after].append(label)
        else:
            runs[label] = Counter({label: 1})
            surplus[after].update(runs[label])
            surplus[before].subtract(runs[label])

    # From the leaves inwards, a junction's last block carries its surplus away.
    leaves = [junction for junction, labels in tree_blocks.items() if len(labels) == 1]
    for leaf in leaves:
        for label in tree_blocks[leaf]:
            before, after = junctions[label]
            sign, inner = (1, after) if leaf == before else (-1, before)
            runs[label] = Counter({key: sign * n for key, n in surplus[leaf].items() if n})
            surplus[inner].update({key: n for key, n in surplus[leaf].items() if n})
            tree_blocks[inner].remove(label)
            if len(tree_blocks[inner]) == 1:
                leaves.append(inner)
    return {label: tuple(sorted(runs[label].items())) for label in junctions}


def _junctions(function: Function) -> dict[int, tuple[Hashable, Hashable]]:
    """The junctions before and after each block. A return leads back to the entry."""
    entry = next(iter(function.blocks))
    ends, reached, pending = _Sets(), {entry}, [entry]
    while pending:
        label = pending.pop()
        for successor in function.blocks[label].successors or (entry,):
            ends.join(("after", label), ("before", successor))
            if successor not in reached:
                reached.add(successor)
                pending.append(successor)
    return {
        label: (ends.find(("before", label)), ends.find(("after", label)))
        for label in function.blocks
        if label in reached
    }
