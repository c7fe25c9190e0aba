"""The search for a ranger seed that was not kept.

Tree number k, from 1, is seeded with k × seed modulo 2³². So tree 256 depends only on the seed's lowest 24 bits. Those
are searched first, and each further bit is then settled by the trees that depend on it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from cpi_adapters.r.draws import N_WORDS, drawn_rows, surviving
from cpi_adapters.r.evidence import Evidence, TreeFacts

# parsnip draws its seed up to here, and people choose theirs below it.
SMALL_SEEDS = np.arange(1, 100_001)
# In steps of the generator: about half a minute.
MOST_WORK = 6e10
# A draw costs about as much as this many words of a seed's expansion.
WORK_PER_DRAW = 8
SEEDS_AT_ONCE = 1 << 17
TREES_PER_BIT = 8


@dataclass(frozen=True)
class Replay:
    """One way in which the bags may have been drawn. `leaves_are_pure` is a guess that speeds up the search."""

    evidence: Evidence
    n_draws: int
    replace: bool
    on_macos: bool
    leaves_are_pure: bool = False

    @property
    def n_trees(self) -> int:
        return len(self.evidence.nodes)

    def bags(self, seed: int) -> np.ndarray:
        n_rows, tree_seeds = self.evidence.nodes.shape[1], (np.arange(1, self.n_trees + 1) * seed) % 2**32
        drawn = (drawn_rows(each, n_rows, self.n_draws, self.replace, self.on_macos) for each in tree_seeds.tolist())
        return np.array([np.bincount(rows, minlength=n_rows).astype(np.uint16) for rows in drawn])

    def fitting(self, seeds: np.ndarray) -> np.ndarray:
        """Those seeds that no tree contradicts."""
        return self._fitting(seeds, range(1, self.n_trees + 1))

    def search_work(self) -> float:
        facts = self._facts(self._first_tree)
        draws = min(1 / max(facts.ruled_out.mean(), 1e-9), self.n_draws) if self.replace else len(facts.leaf)
        return 2**32 / self._first_tree * (N_WORDS + WORK_PER_DRAW * draws)

    def search(self) -> Iterator[np.ndarray]:
        """For each block of seeds in turn, those that fit."""
        starts = range(0, 2**32 // self._first_tree, SEEDS_AT_ONCE)
        for start in tqdm(starts, "Searching for ranger's seed", leave=False, delay=1, disable=None):
            seeds, step = np.arange(start, start + SEEDS_AT_ONCE), self._first_tree
            while step and len(seeds):
                seeds = self._fitting(seeds, range(step, self.n_trees + 1, 2 * step)[:TREES_PER_BIT])
                seeds = np.concatenate([seeds, seeds + 2**32 // step]) if step > 1 else seeds
                step //= 2
            yield self.fitting(seeds)

    @property
    def _first_tree(self) -> int:
        return min(1 << self.n_trees.bit_length() - 1, 2**32 // SEEDS_AT_ONCE)

    def _facts(self, number: int) -> TreeFacts:
        return self.evidence.facts(number - 1, self.leaves_are_pure)

    def _fitting(self, seeds: np.ndarray, tree_numbers: range) -> np.ndarray:
        for number in tree_numbers:
            if not len(seeds):
                break
            facts = self._facts(number)
            rows = np.empty(max(len(facts.leaf), self.n_draws), np.int64)
            tree_seeds = (seeds * number).astype(np.uint32)
            seeds = seeds[surviving(tree_seeds, self.n_draws, self.replace, self.on_macos, *facts, rows)]
        return seeds


def seeds_after(r_seeds: np.ndarray) -> np.ndarray:
    """The seed that ranger draws from R's Mersenne twister as the first number after set.seed."""
    word, words = np.asarray(r_seeds).astype(np.int64).astype(np.uint32), {}
    for index in range(-51, 398):
        word = word * np.uint32(69069) + np.uint32(1)
        if index in (0, 1, 397):
            words[index] = word.astype(np.int64)
    joined = words[0] & 0x80000000 | words[1] & 0x7FFFFFFF
    bits = words[397] ^ joined >> 1 ^ (joined & 1) * 0x9908B0DF
    bits ^= bits >> 11
    bits ^= bits << 7 & 0x9D2C5680
    bits ^= bits << 15 & 0xEFC60000
    return ((bits ^ bits >> 18) * 2.3283064365386963e-10 * (2**31 - 1)).astype(np.int64)


def candidates(ways: list[Replay], likely: np.ndarray, searching: bool) -> Iterator[tuple[Replay, int]]:
    """Seeds that no tree contradicts, the cheapest first: the `likely`, the small, and as many others as allowed."""
    for seeds in (likely, np.concatenate([SMALL_SEEDS, seeds_after(np.append(0, SMALL_SEEDS))])):
        yield from ((way, int(seed)) for way in ways for seed in way.fitting(seeds))
    affordable = [way for way in ways if searching and way.search_work() <= MOST_WORK]
    for way in affordable:
        yield from ((way, int(seed)) for seeds in way.search() for seed in seeds)
