"""Whether rows, in any order, are ones that the forest was trained on."""

from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Columns, Sample
from cpi_engine.schema import BinnedTree, Forest, Tree
from cpi_engine.verify.leaves import LeafContents

TREES_ASKED = 50


class Overlap(Enum):
    NONE_FOUND = 0
    LIKELY = 1
    CERTAIN = 2


@dataclass
class _Signs:
    """Signs of training rows, summed over trees.

    Every leaf held its in-bag rows, so training rows fill every leaf, many of them only just. New rows fall
    short about as often as they only just fill. Leaf counts also follow the recorded ones more closely than
    chance allows, and a leaf of one row repeats that row's y to the last digit.
    """

    short: float = 0.0
    tight: float = 0.0
    tight_sets: dict[float, float] = field(default_factory=dict)
    scatter: list[tuple[float, float, int]] = field(default_factory=list)
    repeated: set[int] = field(default_factory=set)
    repeated_by_chance: set[int] = field(default_factory=set)


def find_overlap(forest: Forest, sample: Sample) -> Overlap:
    trees = [tree for tree in forest.trees if len(tree.left) > 1]
    signs, tags, decoys = _Signs(), np.random.default_rng(0).random(sample.n_rows), _decoys(sample)
    for tree in trees[:: -(-len(trees) // TREES_ASKED) or 1]:
        binned = BinnedTree(tree, sample.columns)
        contents = LeafContents(binned, sample, np.arange(sample.n_rows), binned.leaves)
        _add_fill(signs, contents, forest, tags)
        if decoys is not None and contents.outputs[0] == 0:
            _add_repeats(signs, contents, decoys[contents.rows])

    bag = forest.trees[0].in_bag
    could_be_all = bool(trees) and bag is not None and len(bag) == sample.n_rows and not signs.short
    evidence, midpoints = sum(signs.tight_sets.values()), _midpoints(trees, sample.columns)
    closeness, n_leaves = _closeness(signs.scatter), np.mean([tree.is_leaf.sum() for tree in trees or forest.trees])
    if (
        (evidence >= 15 and signs.short <= 0.05 * signs.tight)
        or (not signs.short and closeness > 0.8 and n_leaves >= 8)
        or (could_be_all and (midpoints >= 3 or evidence >= 7))
    ):
        return Overlap.CERTAIN
    if (
        (evidence >= 15 and signs.short <= 0.3 * signs.tight)
        or (closeness > 0.7 and (n_leaves >= 8 or could_be_all))
        or len(signs.repeated) > 3 * len(signs.repeated_by_chance) + 5
        or midpoints >= 3
        or (could_be_all and not signs.scatter and n_leaves > 2)
    ):
        return Overlap.LIKELY
    return Overlap.NONE_FOUND


def _add_fill(signs: _Signs, contents: LeafContents, forest: Forest, tags: Floats) -> None:
    tree, counts = contents.tree, contents.counts
    recorded: Ints | None = None if tree.row_count is None else tree.row_count[contents.leaf_nodes]
    slack = counts - (1 if recorded is None else recorded)
    if forest.record.leaf_rule in ("mean", "vote", "within") and forest.targets[0].times is None:
        slack = np.minimum(slack, contents.support() - 1)
    if recorded is not None:
        bag_size = max(recorded.sum(), 1)
        expected = np.maximum(recorded, 1) * counts.sum() / bag_size
        signs.scatter.append((((counts - expected) ** 2 / expected).sum(), counts.sum() / bag_size, len(counts) - 1))
    else:
        bag_size = len(tags) if tree.in_bag is None else max(np.count_nonzero(tree.in_bag), 1)
    # The more rows there are, the rarer a short leaf is beside a tight one.
    worth = min(1.0, bag_size / len(tags), 2 * (bag_size / len(tags)) ** 2)
    signs.short += (slack < 0).sum()
    signs.tight += (slack == 0).sum() * worth
    # The same rows in the same leaf of another tree are no new evidence.
    signs.tight_sets.update(dict.fromkeys(contents.total(tags)[slack == 0].round(9).tolist(), worth))


def _add_repeats(signs: _Signs, contents: LeafContents, decoys: Floats) -> None:
    predicted, y = contents.values[0, contents.leaves], contents.outcomes[0]
    # A decoy is as likely as y itself only if y's steps are small beside the tree's errors.
    if np.abs(y - decoys).min() < 0.3 * np.std(y - predicted):
        for found, values in ((signs.repeated, y), (signs.repeated_by_chance, decoys)):
            found.update(contents.rows[np.isclose(predicted, values, rtol=1e-12, atol=0)].tolist())


def _closeness(scatter: list[tuple[float, float, int]]) -> float:
    """About 0 if leaf counts scatter around the recorded ones as those of new rows do, and 1 if they do as
    those of all training rows. With r rows per in-bag row, χ² per leaf is 1 + r for the one and r − 1 for
    the other. It is noisy for trees of few leaves, and says nothing unless these two differ widely."""
    if not scatter:
        return 0.0
    squares, ratio, freedom = np.mean(scatter, axis=0)
    telling = ratio >= 1 and squares / freedom < 0.55 * (1 + ratio)
    return float(1 + ratio - squares / freedom) / 2 if telling else 0.0


def _midpoints(trees: list[Tree], columns: Columns) -> int:
    """How many first splits lie exactly halfway between two neighbouring rows, where chance cannot put them.

    Most libraries split halfway between two training rows.
    """
    count = 0
    for feature in {int(tree.feature[0]) for tree in trees}:
        values = columns.values[columns.starts[feature] : columns.starts[feature + 1]]
        if (np.diff(values) == 0).any():
            continue
        for cut in {tree.threshold[0] for tree in trees if tree.feature[0] == feature}:
            above = np.searchsorted(values, cut)
            if 0 < above < len(values) and np.isfinite(values[above - 1 : above + 1]).all():
                low, high = values[above - 1 : above + 1]
                slack = 3e-7 * max(abs(low), abs(high))  # of float32
                unrounded = float(f"{low:.5g}") != low and high - low > 1000 * slack
                count += bool(unrounded and abs((low + high) / 2 - cut) <= slack)
    return count


def _decoys(sample: Sample) -> Floats | None:
    """For each row, the nearest other value of y: it shows how often a leaf repeats a value by chance."""
    values, rank = np.unique(sample.y[0], return_inverse=True)
    if sample.targets[0].task != "regression" or len(values) < sample.n_rows / 2 or len(values) < 2:
        return None
    return values[np.where(rank > 0, rank - 1, 1)]
