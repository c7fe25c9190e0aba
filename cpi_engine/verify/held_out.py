"""Training rows that are said to be new."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from cpi_engine.data import Sample
from cpi_engine.errors import CPIError, DataMismatchError
from cpi_engine.notes import Note, warning
from cpi_engine.schema import BinnedTree, Forest
from cpi_engine.verify.overlap import Overlap, find_overlap
from cpi_engine.verify.record import Match, match_with_record

LIKELY_OVERLAP = warning(
    "likely_training_rows",
    "Some of these held-out rows may overlap with the training rows: they fit the trees' leaves better than new rows "
    "should. Training rows make noise look important, so check how the data was split. All is well if X only repeats "
    "the training values, as a calendar does, and y is new.",
)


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
