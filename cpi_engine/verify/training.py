"""Refusing rows that are said to be the training data, and are not."""

from functools import partial

from cpi_engine.data import Sample
from cpi_engine.errors import DataMismatchError, InBagError
from cpi_engine.parallel.workers import Workers
from cpi_engine.schema import BinnedTree, Forest, Record, Tree
from cpi_engine.verify.changed_cells import changed_cell
from cpi_engine.verify.overlap import Overlap, find_overlap
from cpi_engine.verify.record import Evidence, Match, RecordCheck, examine, match_with_record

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

    def add(self, evidence: Evidence) -> None:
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

    def _require_consistent(self, evidence: Evidence) -> None:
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


def _examine_tree(record: Record, sample: Sample, tree: Tree) -> Evidence:
    return examine(record, sample, BinnedTree(tree, sample.columns))


def _other_rows(problem: str) -> DataMismatchError:
    return DataMismatchError(
        f"{problem}. Out-of-bag scoring needs the training rows in their original order: not shuffled, not "
        f"filtered, and without any that fitting dropped. Only if the model never saw these rows, use {HELD_OUT}."
    )
