"""ranger's bags for a forest that did not keep them: drawn again from its seed, and confirmed by its record.

A seed that was not kept either is searched for. Tree number k, from 1, is seeded with k × seed modulo 2³². So tree 256
depends only on the seed's lowest 24 bits. Those are searched first, and each further bit is then settled by the trees
that depend on it.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

import cpi_engine as cpi
from cpi_adapters.r.draws import N_WORDS, drawn_rows, surviving
from cpi_adapters.r.jsonlite import numbers

# Of y's largest size. y may have been through a text file.
ROUNDING = 2e-7
# If wrong bags contradict the record in this many places on average, they escape with a chance of about e⁻³⁵.
# That is one in 100,000 for all 2³² seeds together.
MIN_CONTRADICTIONS = 35
MAX_CANDIDATES = 20
SUBSAMPLE = 0.632
# parsnip draws its seed up to here, and people choose theirs below it.
SMALL_SEEDS = np.arange(1, 100_001)
# In steps of the generator: about half a minute.
MAX_WORK = 6e10
# A draw costs about as much as this many words of a seed's expansion.
WORK_PER_DRAW = 8
SEEDS_AT_ONCE = 1 << 17
TREES_PER_BIT = 8


class TreeFacts(NamedTuple):
    """By training row: that it cannot be in the bag, its leaf among the tree's leaves, and y minus a leaf's mean.
    Over the bag, these residuals add up to 0."""

    ruled_out: np.ndarray
    leaf: np.ndarray
    residual: np.ndarray
    tolerance: float


class BagCheck:
    def __init__(self, forest: cpi.Forest, fit: Mapping[str, Any], training: cpi.Training) -> None:
        self.forest, self.fit, self.rule = forest, fit, forest.record.leaf_rule
        self.nodes = forest.apply(training.X).T
        self.outcome = cpi.Outcome(forest.targets, training.y)

    def may_be_training_data(self) -> bool:
        """No bag can fill a leaf that no row reaches, or give it a mean that lies beyond its rows."""
        if not self.nodes.shape[1] == self.outcome.values.shape[1] == self.fit["num.samples"]:
            return False
        for index, tree in enumerate(self.forest.trees):
            facts = self.facts(index)
            if len(np.unique(facts.leaf[~facts.ruled_out])) < tree.is_leaf.sum():
                return False
        return True

    def facts(self, index: int, leaves_are_pure: bool = False) -> TreeFacts:
        tree, nodes = self.forest.trees[index], self.nodes[index]
        leaf = (np.cumsum(tree.is_leaf) - 1)[nodes]
        ruled_out, nothing = np.zeros(len(leaf), bool), np.zeros(len(leaf))
        if self.rule == "nelson_aalen":  # an event in the bag makes its leaf's hazard step
            time, event = self.outcome.values
            slot = np.searchsorted(np.array(self.forest.targets[0].times), time).clip(max=tree.value.shape[1] - 1)
            before = np.where(slot > 0, tree.value[nodes, slot - 1], 1)
            return TreeFacts((event == 1) & (tree.value[nodes, slot] == before), leaf, nothing, 0.0)
        residuals = self.outcome.by_output - tree.value[nodes].T
        if self.rule != "mean":
            return TreeFacts(residuals.any(axis=0) if leaves_are_pure else ruled_out, leaf, nothing, 0.0)
        slack = ROUNDING * np.abs(self.outcome.by_output).max()
        for signed in (*residuals, *-residuals):  # where no row lies below the mean, none of the bag lies above it
            is_one_sided = np.bincount(leaf, signed < -slack) == 0
            ruled_out |= is_one_sided[leaf] & (signed > 10 * slack * np.bincount(leaf)[leaf])
        return TreeFacts(ruled_out, leaf, residuals[0], slack * len(leaf))

    def n_contradictions(self, bags: np.ndarray) -> int:
        """How many leaves and recorded predictions do not follow from these draws, which are trees by rows."""
        return sum(self._in_tree(index, bag) for index, bag in enumerate(bags)) + self._in_predictions(bags == 0)

    def _in_tree(self, index: int, bag: np.ndarray) -> int:
        facts = self.facts(index)
        sizes = np.bincount(facts.leaf, bag)
        is_off = np.abs(np.bincount(facts.leaf, bag * facts.residual)) > sizes * facts.tolerance / len(bag)
        return int(((sizes == 0) | is_off | (np.bincount(facts.leaf, bag * facts.ruled_out) > 0)).sum())

    def _in_predictions(self, is_out: np.ndarray) -> int:
        recorded = self._recorded
        if recorded is None:
            return 0
        sums, counts = np.zeros(recorded.shape), is_out.sum(axis=0)
        for tree, nodes, out in zip(self.forest.trees, self.nodes, is_out, strict=True):
            sums[out] += (tree.value if tree.raw_value is None else -len(is_out) * tree.raw_value)[nodes[out]]
        scored = counts > 0
        means, known = sums[scored] / counts[scored, None], recorded[scored]
        if self.rule == "vote":  # a tie may have gone either way
            return int((~np.isclose((means * known).sum(axis=1), means.max(axis=1))).sum())
        return int((~np.isclose(means, known, rtol=1e-9, atol=1e-9 * np.abs(means).max(initial=0))).any(axis=1).sum())

    @cached_property
    def _recorded(self) -> np.ndarray | None:
        """ranger's out-of-bag predictions, rows by outputs."""
        if self.rule not in ("mean", "nelson_aalen"):
            return self.forest.record.oob_prediction
        recorded = numbers(self.fit.get("chf" if self.rule == "nelson_aalen" else "predictions"))
        if recorded.size != self.nodes.shape[1] * self.forest.n_outputs:
            return None
        recorded = recorded.reshape(self.nodes.shape[1], -1)
        if self.forest.classes and "levels" not in self.fit["forest"]:  # then in the order of first appearance
            return recorded[:, np.argsort(numbers(self.fit["forest"]["class.values"]))]
        return recorded


@dataclass(frozen=True)
class Sampling:
    """What the call says of the draws. `r_seed` went to set.seed just before it."""

    seed: float | None = None
    r_seed: float | None = None
    fraction: float | None = None
    fraction_is_lost: bool = False
    may_be_weighted: bool = False


class _NotReplayed(Exception):
    pass


def with_replayed_bags(
    forest: cpi.Forest,
    fit: Mapping[str, Any],
    training: cpi.Training | None,
    sampling: Sampling,
    seed: int | None,
    fraction: float | None,
) -> cpi.Forest:
    """`seed` and `fraction` are the user's. Without a seed, a failure only leaves the forest without bags."""
    for name, given in (("seed", seed), ("sample_fraction", fraction)):
        if given is not None and not (isinstance(given, Real) and 0 < abs(given) < 2**63):
            raise cpi.CPIError(f"{name} must be the number that ranger was given, other than 0, and not {given!r}.")
    if training is None:
        return forest.replace(bag_advice=f"With the training data, ranger's may be drawn again. {forest.bag_advice}")
    try:
        found, bags = _replayed(BagCheck(forest, fit, training), sampling, seed, fraction)
    except _NotReplayed as reason:
        if seed is not None:
            raise cpi.InBagError(f"{reason} {forest.bag_advice}") from None
        return forest.replace(bag_advice=f"{reason} {forest.bag_advice}")
    note = f"The bags were drawn again from ranger's seed {found}, and the forest's own record confirms them."
    trees = [tree.replace(in_bag=bag) for tree, bag in zip(forest.trees, bags, strict=True)]
    return forest.replace(trees=trees, notes=[*forest.notes, note], bag_advice=None)


def _replayed(evidence: BagCheck, sampling: Sampling, seed: int | None, fraction: float | None) -> tuple[int, Any]:
    from cpi_adapters.r.bags import Replay, candidates, seeds_after  # numba, only where it is needed

    if not evidence.may_be_training_data():
        raise _NotReplayed(
            "They cannot be drawn again, since X and y are not the training data in its own order. Leave out any rows "
            "that the fit dropped, as na.omit does."
        )
    if sampling.fraction_is_lost and fraction is None:
        raise _NotReplayed(
            "To draw them again, give the one number that sample.fraction was, as sample_fraction= in load_forest "
            "(--option sample_fraction=0.8). Bags by class cannot be drawn again."
        )
    replace = bool(evidence.fit.get("replace", True))
    n_draws = int(evidence.nodes.shape[1] * (fraction or sampling.fraction or (1 if replace else SUBSAMPLE)))
    if not 0 < n_draws <= evidence.nodes.shape[1]:
        raise _NotReplayed("They cannot be drawn again, since sample.fraction must lie above 0, and at most at 1.")
    guesses = (True, False) if evidence.rule == "vote" else (False,)
    ways = [Replay(evidence, n_draws, replace, on_macos, pure) for pure in guesses for on_macos in (False, True)]
    tried: Iterable[tuple[Replay, int]]
    if seed is not None:
        tried = [(way, int(each)) for way in ways[-2:] for each in way.fitting(np.array([int(seed) % 2**32]))]
    else:
        _require_telling_record(ways[0])
        likely = [] if sampling.r_seed is None else seeds_after(np.array([sampling.r_seed])).tolist()
        likely += [] if sampling.seed is None else [int(sampling.seed) % 2**32]
        searching = not sampling.may_be_weighted
        tried = islice(candidates(ways, np.array(likely, np.int64), searching), MAX_CANDIDATES)
    for way, candidate in tried:
        if not evidence.n_contradictions(bags := way.bags(candidate)):
            if seed is not None:
                _require_telling_record(way)
            return candidate, bags
    failure = "The search found no seed that gives" if seed is None else f"The seed {seed} does not give"
    raise _NotReplayed(
        f"{failure} the bags that the forest's record shows. That needs the training rows in their order, the "
        "sample.fraction (option sample_fraction), and no case.weights. If you know ranger's seed, pass the option "
        "seed."
    )


def _require_telling_record(way: Any) -> None:
    """Trees that part the classes without fault would fit any bags."""
    rng, n_rows = np.random.default_rng(0), way.evidence.nodes.shape[1]
    drawn = (rng.choice(n_rows, way.n_draws, way.replace) for _ in range(way.n_trees))
    other_bags = np.array([np.bincount(rows, minlength=n_rows).astype(np.uint16) for rows in drawn])
    if way.evidence.n_contradictions(other_bags) < MIN_CONTRADICTIONS:
        raise _NotReplayed("The forest's record is too slight to tell its own bags from any others.")


@dataclass(frozen=True)
class Replay:
    """One way in which the bags may have been drawn. `leaves_are_pure` is a guess that speeds up the search."""

    evidence: BagCheck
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
    affordable = [way for way in ways if searching and way.search_work() <= MAX_WORK]
    for way in affordable:
        yield from ((way, int(seed)) for seeds in way.search() for seed in seeds)
