"""Refusing training rows that are said to be new."""

from cpi_engine.data import Sample
from cpi_engine.errors import DataMismatchError
from cpi_engine.schema import Forest
from cpi_engine.verify.overlap import Overlap, find_overlap
from cpi_engine.verify.record import Match, match_with_record

LIKELY_OVERLAP = (
    "Some of these held-out rows may overlap with the training rows: they fit the trees' leaves better "
    "than new rows should. Training rows make noise look important, so check how the data was split."
)


def overlap_with_training(forest: Forest, sample: Sample) -> Overlap:
    bag, match = forest.trees[0].in_bag, None
    if bag is not None and len(bag) == sample.n_rows and any(len(tree.left) > 1 for tree in forest.trees):
        match = match_with_record(forest, sample)
    counted = forest.trees[0].row_count is not None
    if match is Match.EXACT or (match is Match.LOOSE and counted):
        return Overlap.CERTAIN
    if match is Match.Y_DIFFERS and counted:  # a fixed design, measured again
        return Overlap.LIKELY
    return find_overlap(forest, sample)


def require_new_rows(forest: Forest, sample: Sample) -> list[str]:
    """Training rows make noise look important. Refuse them, and return a warning if some may be present."""
    found = overlap_with_training(forest, sample)
    if found is Overlap.CERTAIN:
        raise DataMismatchError(
            "These rows are, or include, the model's training rows, so they cannot be scored as held-out: "
            "that makes noise look important. Pass only rows that the model never saw, or score the training "
            'data out of bag with rows="oob" (without --held-out).'
        )
    return [LIKELY_OVERLAP] if found is Overlap.LIKELY else []
