"""The features as the score models see them: by rank, so that neither skew nor outliers matter."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data import RowStructure, Sample, copies, design_effect, is_two_valued

N_FOLDS = 5
# The limits below are empirical. The columns' cross-products cost time and memory as the square of their number.
MOST_COLUMNS = 1000
MOST_INDICATORS = 32
# A category with more levels than that has indicators only for those with this many rows.
FREQUENT = 100
# Models are fitted on the first rows of the design only. More rows would hardly improve them.
MOST_FITTED = 40_000
LARGEST_VALUE = 1e100


class Fold(NamedTuple):
    """A fold lists rows by their index in the design's order.

    The rows of `train` after the first `n_inner` can be held back to validate a fit.
    """

    train: Ints
    n_inner: int
    test: Ints


class Design:
    """The design holds the predictors, with the rows shuffled. All its arrays follow that order.

    Attributes
    ----------
    rows, index_of_row
        The sample's row behind each row of the design, and the other way round.
    features
        The predictors: the first `MOST_COLUMNS` candidates.
    matrix, owner
        The coded columns, with shape (n_columns, n_rows), and the feature that each column codes.
    levels
        For each predictor whose values repeat, each row's level. A number may be a category in disguise.
    folds, fold_of
        The folds, and the one that tests each row.
    parts, groupings
        As in `RowStructure`.
    is_ordered
        Whether the rows have times. The last grouping is then blocks of time.
    """

    def __init__(self, sample: Sample, structure: RowStructure, candidates: Ints) -> None:
        self._sample = sample
        self.rows = structure.shuffled
        self.parts = structure.parts(N_FOLDS)[self.rows]
        self.groupings = [sets[self.rows] for sets in structure.groupings]
        self.is_ordered = structure.times is not None
        self.index_of_row = design_index = np.argsort(self.rows)
        self.folds = [self._fold(design_index[train], design_index[test]) for train, test in structure.splits(N_FOLDS)]
        self.fold_of = np.empty(len(design_index), np.uint8)
        for index, fold in enumerate(self.folds):
            self.fold_of[fold.test] = index

        candidates = candidates[:MOST_COLUMNS]
        self.levels: dict[int, Ints] = {}
        for feature in candidates.tolist():
            codes, counts = sample.columns.distinct(feature)
            if 2 < len(counts) <= 0.75 * len(codes):  # an empirical bound for values that repeat
                self.levels[feature] = codes[self.rows].astype(np.min_scalar_type(len(counts)))
        blocks = self._blocks(candidates.tolist())
        self.features = np.sort(list(blocks))
        self.owner = np.repeat(self.features, [len(blocks[feature]) for feature in self.features])
        self.matrix = np.empty((len(self.owner), len(design_index)), np.float32)
        for feature in self.features:
            self.matrix[self.owner == feature] = blocks.pop(feature)

    @cached_property
    def copies(self) -> Ints:
        return copies(self._sample)

    def is_nominal(self, feature: int) -> bool:
        return self._sample.features[feature].is_categorical

    def is_measured(self, feature: int) -> bool:
        """Tell whether the feature is a number with more than two values."""
        values = self._sample.columns.dense(feature)
        known = values[np.abs(values) < LARGEST_VALUE]
        return not self.is_nominal(feature) and len(known) > 0 and not is_two_valued(known)

    def is_continuous(self, feature: int) -> bool:
        """Tell whether the feature is a number that could as well hold values between those that it has."""
        described = self._sample.features[feature]
        return not (feature in self.levels or described.ordered or described.time_unit)

    def values(self, feature: int) -> Floats:
        """Return a number's own values. Those that no square could hold count as missing."""
        values = self._sample.columns.dense(feature).take(self.rows)
        return np.where(np.abs(values) < LARGEST_VALUE, values, np.nan)

    def coded(self, feature: int) -> Floats:
        """Return centred columns: a number's normal score and whether it is missing, or a category's indicators."""
        if self.is_nominal(feature):
            levels = self.by_frequency(feature)
            counts = np.bincount(levels)
            n_shown = len(counts) if len(counts) <= MOST_INDICATORS else (counts[:MOST_INDICATORS] >= FREQUENT).sum()
            coded = (levels == np.arange(1 if len(counts) == 2 else n_shown)[:, None]).astype(np.float64)
        else:
            score = self.normal_scores(feature)
            missing = np.isnan(score)
            score[missing] = 0
            score /= score.std() or 1
            coded = np.array([score, missing]) if missing.any() else score[None]
        coded = coded[np.ptp(coded, axis=1) > 0]
        return coded - coded.mean(axis=1, keepdims=True)

    def normal_scores(self, feature: int) -> Floats:
        """Return the normal quantiles of a feature's ranks. Missing values stay NaN."""
        columns = self._sample.columns
        if columns.is_untied[feature]:
            return self._normal_quantiles.take(columns.stored_ranks(feature).take(self.rows))
        return ndtri(columns.mid_ranks(feature)[self.rows])

    @cached_property
    def _normal_quantiles(self) -> Floats:
        return ndtri((np.arange(len(self.rows)) + 0.5) / len(self.rows))

    def rising_rows(self, feature: int) -> Ints:
        """List the sample's rows by the feature's rising value, with the missing ones last."""
        return self._sample.columns.rising_rows(feature, self.rows)

    def by_frequency(self, feature: int) -> Ints:
        """Number the levels from the most frequent, so that libraries that order labels differently get the same.

        Missing is a level like any other.
        """
        codes, counts = self._sample.columns.distinct(feature)
        first_row = np.unique(codes[self.rows], return_index=True)[1]
        return np.argsort(np.lexsort((first_row, -counts)))[codes[self.rows]]

    def design_effect(self, values: Floats, rows: Ints) -> float:
        return design_effect(values, [sets[rows] for sets in self.groupings])

    def _blocks(self, features: list[int]) -> dict[int, Floats]:
        """Code the features. The last categories get no indicators once there is no room, and keep their levels."""
        blocks = {}
        room = MOST_COLUMNS - len(features)
        for feature in features:
            block = self.coded(feature).astype(np.float32)
            if self.is_nominal(feature) and feature in self.levels and len(block) - 1 > room:
                block = block[:0]
            blocks[feature] = block
            room -= len(block) - 1
        return blocks

    def _fold(self, train: Ints, test: Ints) -> Fold:
        train = train[train < MOST_FITTED]
        train = train[self._sample.weight[self.rows[train]] > 0]  # a row that does not count may hold anything
        held_back = self.parts[train] == self.parts[train[:1]]
        return Fold(np.concatenate([train[~held_back], train[held_back]]), int((~held_back).sum()), test)


def is_among(features: Ints, members: Sequence[int]) -> Bools:
    """Return `np.isin(features, members)`, but faster for the usual single member."""
    return features == members[0] if len(members) == 1 else np.isin(features, members)
