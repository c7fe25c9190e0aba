"""Whether rows that are said to be new are, in any order, ones that the forest was trained on.

X alone can only raise a suspicion: next year's calendar repeats it too. Proof needs leaves that give back y.
"""

from collections.abc import Callable
from contextlib import suppress
from enum import Enum

import numpy as np
from scipy.special import bdtr, chdtr, chdtrc

from cpi_engine.arrays import Floats
from cpi_engine.data import Columns, Sample
from cpi_engine.errors import CPIError, DataMismatchError
from cpi_engine.notes import Note, warning
from cpi_engine.schema import BinnedTree, Forest, Tree
from cpi_engine.verify.leaves import LeafContents
from cpi_engine.verify.record import Match, match_with_record

MAX_TREES, MAX_BOOSTED_TREES = 50, 5  # empirical
# How often a sign may show on rows that are new; and how rare by chance it must be to count as proof.
SUSPICION, PROOF = 1e-3, 1e-9
# A leaf of one training row is empty, or has only other values of y, for at least half of all sets of new rows.
MIN_LONE_ROWS = -np.log2(SUSPICION)
# Among the leaves that new rows fill only just or not at all, at least this share is not filled.
MIN_SHORT = 1 / 4
LIKELY_OVERLAP = warning(
    "likely_training_rows",
    "Some of these held-out rows may overlap with the training rows: they fit the trees' leaves better than new rows "
    "should. Training rows make noise look important, so check how the data was split. All is well if X only repeats "
    "the training values, as a calendar does, and y is new.",
)


class Overlap(Enum):
    NONE_FOUND = 0
    LIKELY = 1
    CERTAIN = 2


class _Signs:
    """Signs of training rows are gathered over trees. The same rows in a leaf of another tree are no new evidence.

    Every leaf held its in-bag rows. So training rows leave no leaf *short* of rows, and fill many only *tightly*.
    """

    def __init__(self, forest: Forest, sample: Sample) -> None:
        self.rule = "unknown" if sample.is_survival else forest.record.leaf_rule
        self.tags = np.random.default_rng(0).random(sample.n_rows)
        self.decoys = _decoys(sample)
        self.n_short = 0
        self.n_tight = 0
        self.tight_sets = set[float]()
        self.lone_rows = set[float]()
        self.repeated, self.repeated_by_chance = set[int](), set[int]()
        self.scatters: list[tuple[float, int]] = []

    def add(self, leaves: LeafContents) -> None:
        counts = leaves.counts
        sets = leaves.total(self.tags).round(9)
        recorded = None if leaves.tree.row_count is None else leaves.tree.row_count[leaves.leaf_nodes]
        slack = counts - (1 if recorded is None else recorded)
        if self.rule in ("mean", "vote", "within"):
            slack = np.minimum(slack, leaves.support() - 1)
            if recorded is not None:
                self.lone_rows.update(sets[(recorded == 1) & (counts == 1) & (slack == 0)].tolist())
        self.n_short += (slack < 0).sum()
        self.n_tight += (slack == 0).sum()
        self.tight_sets.update(sets[slack == 0].tolist())
        if recorded is not None:
            # With r rows per in-bag row, χ² per leaf is 1 + r for new rows, and r − 1 for all the training rows.
            ratio = counts.sum() / max(recorded.sum(), 1)
            expected = np.maximum(recorded, 1) * ratio
            squares = (((counts - expected) ** 2 + 1 / 4) / expected).sum()  # corrected for continuity
            self.scatters.append((squares / (1 + ratio), len(counts) - 1))
        if self.decoys is not None and leaves.outputs[0] == 0:
            self._add_repeats(leaves, self.decoys)

    def p_value_of_fill(self) -> float:
        n_sets = len(self.tight_sets)
        n_short = self.n_short * n_sets // max(self.n_tight, 1)
        return bdtr(n_short, n_short + n_sets, MIN_SHORT) if self.n_short < MIN_SHORT * self.n_tight / 2 else 1.0

    def p_value_of_counts(self) -> float:
        """Test whether the leaves' counts lie nearer to the training rows' than new rows would put them.

        Trees are much alike, so together they count as two.
        """
        squares, freedom = np.mean(self.scatters, axis=0) if self.scatters else (1, 1)
        return chdtr(*np.multiply(min(len(self.scatters), 2), (freedom, squares))) if squares < freedom / 2 else 1.0

    def p_value_of_repeats(self) -> float:
        n_real, n_decoys = len(self.repeated), len(self.repeated_by_chance)
        return bdtr(n_decoys, n_real + n_decoys, 1 / 2) if n_real > 3 * n_decoys else 1.0

    def _add_repeats(self, leaves: LeafContents, decoys: Floats) -> None:
        """Note the rows whose leaf repeats their y, or its decoy, to the last digit, as a leaf of one row does."""
        predicted, y = leaves.values[0, leaves.leaves], leaves.outcomes[0]
        # A decoy is as likely as y itself only if y's steps are small beside the tree's errors (0.3 is empirical).
        if np.abs(y - decoys).min() < 0.3 * np.std(y - predicted):
            for repeated, values in ((self.repeated, y), (self.repeated_by_chance, decoys)):
                repeated.update(np.flatnonzero(np.isclose(predicted, values, rtol=1e-12, atol=0)).tolist())


def find_overlap(forest: Forest, sample: Sample) -> Overlap:
    trees = [tree for tree in forest.trees if len(tree.left) > 1]
    examined = [tree for tree in trees if tree.row_count is not None] or trees
    signs = _Signs(forest, sample)
    # Later boosted trees isolate a few odd rows, so their counts scatter more than χ² allows.
    for tree in examined[:MAX_BOOSTED_TREES] if forest.is_boosted else examined[:: -(-len(examined) // MAX_TREES) or 1]:
        binned = BinnedTree(tree, sample.columns)
        signs.add(LeafContents(binned, sample, np.arange(sample.n_rows), binned.leaves))
    mostly_repeated = signs.p_value_of_repeats() < PROOF and len(signs.repeated) > sample.n_rows / 2
    if mostly_repeated or (not signs.n_short and len(signs.lone_rows) >= MIN_LONE_ROWS):
        return Overlap.CERTAIN
    fill = signs.p_value_of_fill()
    counts = signs.p_value_of_counts()
    # Two weak signs count together, as in Fisher's method.
    p_values = fill, counts, chdtrc(4, -2 * np.log(fill * counts + 1e-300)), signs.p_value_of_repeats()
    # That the rows are as many as the training rows and leave no leaf short is itself unlikely for new ones.
    bag = forest.trees[0].in_bag
    level = SUSPICION * (100 if bag is not None and len(bag) == sample.n_rows and not signs.n_short else 1)
    return Overlap.LIKELY if min(p_values) < level or _splits_halfway(trees, sample.columns) else Overlap.NONE_FOUND


def _splits_halfway(trees: list[Tree], columns: Columns) -> bool:
    """Return whether two root splits lie exactly halfway between neighbouring rows, as most libraries put them."""
    count = 0
    for feature in {int(tree.feature[0]) for tree in trees}:
        values = columns.values[columns.starts[feature] : columns.starts[feature + 1]]
        if (np.diff(values) == 0).any():
            continue
        for cut in {tree.threshold[0] for tree in trees if tree.feature[0] == feature}:
            above = np.searchsorted(values, cut)
            if 0 < above < len(values) and np.isfinite(values[above - 1 : above + 1]).all():
                low, high = values[above - 1 : above + 1]
                slack = 3e-7 * max(abs(low), abs(high))  # a few roundings in float32
                unrounded = float(f"{low:.5g}") != low and slack < SUSPICION * (high - low) / 10
                count += bool(unrounded and abs((low + high) / 2 - cut) <= slack)
    return count >= 2


def _decoys(sample: Sample) -> Floats | None:
    """Return the nearest other value of y for each row, which shows how often a leaf repeats a value by chance."""
    values, rank = np.unique(sample.y[0], return_inverse=True)
    if sample.targets[0].task != "regression" or len(values) < sample.n_rows / 2 or len(values) < 2:
        return None
    return values[np.where(rank > 0, rank - 1, 1)]


def overlap_with_training(forest: Forest, sample: Sample, with_bags: Callable[[], Forest] | None = None) -> Overlap:
    """Look for training rows among these.

    `with_bags` reads the model again with these rows as its training data, from which some adapters replay bags.
    """
    overlap = _in_order(forest, sample) or find_overlap(forest, sample)
    if with_bags and overlap is not Overlap.CERTAIN and _bags_may_be_replayed(forest, sample, overlap):
        with suppress(CPIError):
            return _in_order(with_bags(), sample) or overlap
    return overlap


def _bags_may_be_replayed(forest: Forest, sample: Sample, overlap: Overlap) -> bool:
    """Tell whether the rows could fill the first tree's leaves. Only then is a replay worth trying."""
    tree = forest.trees[0]
    if tree.in_bag is not None or forest.is_boosted:
        return False
    counts = np.bincount(BinnedTree(tree, sample.columns).leaves, minlength=len(tree.left))
    return overlap is Overlap.LIKELY or bool(
        (counts >= (1 if tree.row_count is None else tree.row_count))[tree.is_leaf].all()
    )


def _in_order(forest: Forest, sample: Sample) -> Overlap | None:
    """Tell whether the rows are the training data in its own order."""
    bag = forest.trees[0].in_bag
    if bag is None or len(bag) != sample.n_rows or all(len(tree.left) == 1 for tree in forest.trees):
        return None
    match = match_with_record(forest, sample)
    if match is Match.EXACT:
        return Overlap.CERTAIN
    return Overlap.LIKELY if match is not Match.X_DIFFERS and forest.trees[0].row_count is not None else None


def require_new_rows(forest: Forest, sample: Sample, with_bags: Callable[[], Forest]) -> list[Note]:
    """Training rows make noise look important. Refuse them, and return a warning if some may be present."""
    overlap = overlap_with_training(forest, sample, with_bags)
    if overlap is Overlap.CERTAIN:
        raise DataMismatchError(
            "These rows are, or include, the model's training rows: its leaves give back their y. So they cannot be "
            "scored as held-out, which makes noise look important. Pass only rows that the model never saw, or score "
            'the training data out of bag with rows="oob" (without --held-out).'
        )
    return [LIKELY_OVERLAP] if overlap is Overlap.LIKELY else []
