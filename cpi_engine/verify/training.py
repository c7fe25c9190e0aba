"""Refusing rows that are said to be the training data, and are not."""

from collections import Counter
from functools import partial

import numpy as np

from cpi_engine.data import Sample, default_names
from cpi_engine.errors import DataMismatchError, InBagError
from cpi_engine.parallel.workers import Workers
from cpi_engine.schema import BinnedTree, Forest, Record, Tree
from cpi_engine.verify.leaves import LeafContents, in_bag_rows
from cpi_engine.verify.overlap import Overlap, find_overlap
from cpi_engine.verify.record import Match, RecordCheck, TreeFit, examine, leaves_fit, match_with_record

ONE_THREAD = Workers(1, progress=False)
HELD_OUT = 'rows="held_out" (--held-out)'
LOOSE_CHECK = (
    "The model's record could confirm y only roughly, so a few changed or swapped values, or other units, could go "
    "unnoticed."
)
UNCONFIRMED = (
    "The model has too few trees, rows or splits to confirm y at all. Make sure that y is the one it was fitted on, in "
    "the order of X."
)
# Both limits are empirical.
MAX_TREES = 50
# With more leaves in a tree that do not fit, too many rows are under suspicion to name one.
MAX_MISFITS = 4


def require_out_of_bag_rows(forest: Forest) -> None:
    known = forest.trees[0].in_bag is not None
    if known and not all(tree.in_bag is not None and tree.in_bag.all() for tree in forest.trees):
        return
    problem = "Every tree saw every row" if known else "The model does not say which rows each tree saw"
    raise InBagError(
        f"{problem}, so there are no out-of-bag rows to score. {forest.bag_advice or ''} "
        f"Or pass rows that the model never saw, with {HELD_OUT}.".replace("  Or pass", " Pass")
    )


class TrainingCheck:
    """Bags go by row position, so only the training data in its own order can be scored out of bag.

    It takes each tree's evidence as it comes, and raises as soon as one settles the matter.
    """

    def __init__(self, forest: Forest, sample: Sample) -> None:
        self.forest = forest
        self.sample = sample
        bag = forest.trees[0].in_bag
        if bag is not None and len(bag) != sample.n_rows:
            raise _other_rows(f"The model's training data had {len(bag)} rows, but X has {sample.n_rows}")
        self.check = RecordCheck(forest, sample)
        # The first tree exposes most mistakes before any long work.
        self._require_consistent(_examine_tree(forest.record, sample, forest.trees[0]))

    def add(self, evidence: TreeFit) -> None:
        self._require_consistent(evidence)
        self.check.add(evidence)

    def finish(self) -> list[str]:
        """Raise unless the rows match the record. Return a note if the check was not exact."""
        match = self.check.conclusion()
        self._require(match)
        return {Match.LOOSE: [LOOSE_CHECK], Match.UNCONFIRMED: [UNCONFIRMED]}.get(match, [])

    def run(self, workers: Workers = ONE_THREAD) -> list[str]:
        examine_tree = partial(_examine_tree, self.forest.record, self.sample)
        for evidence in workers.map(examine_tree, self.forest.trees, "training rows"):
            self.add(evidence)
        return self.finish()

    def _require_consistent(self, evidence: TreeFit) -> None:
        if self.check.contradicts(evidence):
            # It takes all trees to tell whether X or y is at fault.
            self._require(match_with_record(self.forest, self.sample))

    def _require(self, match: Match) -> None:
        if match not in (Match.X_DIFFERS, Match.Y_DIFFERS):
            return
        if cell := changed_cell(self.forest, self.sample):
            raise DataMismatchError(
                f"{cell} from the training data, while other rows fit. Pass X and y exactly as they were fitted, in "
                "their original order."
            )
        if find_overlap(self.forest, self.sample) is not Overlap.NONE_FOUND:
            raise DataMismatchError(
                "These look like the training rows, but some are in another order or hold other values, or y is "
                "another target. Each tree's bag goes by row position: pass X and y exactly as they were fitted, in "
                "their original order."
            )
        if match is Match.X_DIFFERS:
            raise _other_rows("These rows do not reproduce what the model recorded of its training data")
        weights = "" if self.forest.record.weights_known else " If rows were weighted, pass fit_weight to load_forest."
        raise DataMismatchError(
            "y does not reproduce the leaves of the training data: it is in another order than X was at "
            "training, is another column, or was transformed for fitting. Pass X and y exactly as they were "
            f"fitted.{weights} Only if the model never saw these rows, use {HELD_OUT}."
        )


def _examine_tree(record: Record, sample: Sample, tree: Tree) -> TreeFit:
    return examine(record, sample, BinnedTree(tree, sample.columns))


def _other_rows(problem: str) -> DataMismatchError:
    return DataMismatchError(
        f"{problem}. Out-of-bag scoring needs the training rows in their original order: not shuffled, not "
        f"filtered, and without any that fitting dropped. Only if the model never saw these rows, use {HELD_OUT}."
    )


def changed_cell(forest: Forest, sample: Sample) -> str | None:
    """Say which row, and if possible which column, seems to differ from the training data.

    A row is named only if it lies in leaves that do not fit clearly more often than any other.
    """
    row_misfits = np.zeros(sample.n_rows)
    columns = Counter[int]()
    n_misfitting = 0
    for tree in forest.trees[:MAX_TREES]:
        rows, nodes, weights = in_bag_rows(binned := BinnedTree(tree, sample.columns), forest.record.fit_weight)
        bag = LeafContents(binned, sample, rows, nodes)
        misfits = np.flatnonzero(~leaves_fit(bag, weights, forest.record, sample))
        if len(misfits) > MAX_MISFITS:
            return None
        n_misfitting += bool(len(misfits))
        row_misfits[rows[np.isin(bag.leaves, misfits)]] += 1
        if len(misfits) == 2:  # one leaf has lost the row, and the other has gained it
            columns[int(tree.feature[_common_ancestor(tree, *bag.leaf_nodes[misfits])])] += 1
    first, second = np.argsort(-row_misfits, kind="stable")[:2]
    explains_all = row_misfits[first] == n_misfitting > row_misfits[second]
    if row_misfits[first] < 2 or not (explains_all or row_misfits[first] >= 1.5 * row_misfits[second]):
        return None
    if not columns:
        return f"y seems to differ in row {first + 1}"
    if len(columns) > 1:
        return f"Row {first + 1} seems to differ"
    names = sample.names if forest.transform is None else default_names(forest.features)
    return f"Column {names[next(iter(columns))]!r} seems to differ in row {first + 1}"


def _common_ancestor(tree: Tree, one: int, other: int) -> int:
    """Return the split at which the paths to two leaves part."""
    parent = np.full(len(tree.left), -1)
    splits = np.flatnonzero(~tree.is_leaf)
    parent[tree.left[splits]] = parent[tree.right[splits]] = splits
    above = set()
    while one >= 0:
        above.add(one := int(parent[one]))
    while other not in above:
        other = int(parent[other])
    return other
