"""The features as the score models see them: coded and binned once, by rank, so that skew does not matter."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from cpi_engine import tuning
from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data import RowStructure, Sample, Split, copies, design_effect, is_two_valued

# The fits hold at most this many cells of the coded columns.
MAX_FITTED_CELLS = 1 << 24
MAX_VALUE = 1e100


def is_outside(features: Ints, members: Sequence[int]) -> Bools:
    """Mark the features that are not among the members. For a few of these, `np.isin` takes ten times as long."""
    return (features != np.array(members, int)[:, None]).all(axis=0)


class Design:
    """The design holds the predictors, with the rows shuffled. All its arrays follow that order.

    Attributes
    ----------
    rows, index_of_row
        The sample's row behind each row of the design, and the other way round.
    features
        The predictors: the first `MAX_COLUMNS` candidates.
    matrix, owner
        The coded columns, with shape (n_columns, n_rows), and the feature that each column codes.
    first_column
        By predictor that has any coded column.
    levels
        For each predictor whose values repeat, each row's level. A number may be a category in disguise.
    bins, n_bins
        For the trees: each row's bin of each predictor, and how many it has. A predictor has a bin for each value, or
        else `n_quantiles`, which grows as the root of the rows.
    n_fitted, counts
        Only the first so many rows train, and only those whose count is 1 and not 0.
    folds, fold_of, trains
        The folds, the one that tests each row, and whether each of the first rows trains each.
    groupings
        As in `RowStructure`.
    is_ordered
        Whether the rows have times. The last grouping is then blocks of time.
    """

    def __init__(self, sample: Sample, structure: RowStructure, candidates: Ints) -> None:
        self._sample = sample
        self.rows = structure.shuffled
        self.groupings = [sets[self.rows] for sets in structure.groupings]
        self.is_ordered = structure.times is not None
        self.index_of_row = np.argsort(self.rows)
        candidates = candidates[: tuning.MAX_COLUMNS]
        self.levels: dict[int, Ints] = {}
        for feature in candidates.tolist():
            codes, counts = sample.columns.distinct(feature)
            if 2 < len(counts) <= 0.75 * len(codes):  # an empirical bound for values that repeat
                self.levels[feature] = codes[self.rows].astype(np.min_scalar_type(len(counts)))
        blocks = self._blocks(candidates.tolist())
        self.features = np.sort(list(blocks))
        self.owner = np.repeat(self.features, [len(blocks[feature]) for feature in self.features])
        self.matrix = np.empty((len(self.owner), len(self.rows)), np.float32)
        for feature in self.features:
            self.matrix[self.owner == feature] = blocks.pop(feature)

        self.first_column = {feature: column for column, feature in reversed(list(enumerate(self.owner.tolist())))}
        self._measured: dict[int, bool] = {}

        self.n_fitted = min(len(self.rows), tuning.MAX_FITTED_ROWS, MAX_FITTED_CELLS // max(len(self.owner), 1))
        self.counts = 1.0 * (sample.weight[self.rows] > 0)  # a row that does not count may hold anything
        splits = structure.splits(tuning.N_FOLDS)
        self.fold_of = np.empty(len(self.rows), np.uint8)
        self.trains = np.zeros((len(splits), self.n_fitted), bool)
        self.folds = []
        for index, split in enumerate(splits):
            train, test = (np.sort(self.index_of_row[rows]) for rows in split)
            train = train[(train < self.n_fitted) & (self.counts[train] > 0)]
            self.folds.append(Split(train, test))
            self.fold_of[test] = index
            self.trains[index, train] = True

        self.n_quantiles = max(int(np.sqrt(self.n_fitted)), min(self.n_fitted // 4, tuning.MIN_BINS), 2)
        self.bins = np.empty((len(self.rows), len(self.features)), np.uint16)
        for position, feature in enumerate(self.features.tolist()):
            self.bins[:, position] = self._binned(feature)
        self.n_bins = self.bins.max(axis=0).astype(int) + 1

    def out_of_fold(self, by_fold: Floats) -> Floats:
        """Give each of the first rows the value of the fold that tests it."""
        n_rows = by_fold.shape[1]
        return by_fold[self.fold_of[:n_rows], np.arange(n_rows)]

    @cached_property
    def rows_by_fold(self) -> Ints:
        """List each fold's training rows and then its test rows. The number of all rows fills up the shorter lists."""
        rows = np.full((len(self.folds), max(sum(map(len, fold)) for fold in self.folds)), len(self.rows), np.uint32)
        for of_fold, (train, test) in zip(rows, self.folds, strict=True):
            of_fold[: len(train) + len(test)] = np.append(train, test)
        return rows

    @cached_property
    def copies(self) -> Ints:
        return copies(self._sample)

    def is_nominal(self, feature: int) -> bool:
        return self._sample.features[feature].is_categorical

    def is_measured(self, feature: int) -> bool:
        """Tell whether the feature is a number with more than two values."""
        if feature not in self._measured:
            values = self._sample.columns.dense(feature)
            known = values[np.abs(values) < MAX_VALUE]
            self._measured[feature] = not self.is_nominal(feature) and len(known) > 0 and not is_two_valued(known)
        return self._measured[feature]

    def is_continuous(self, feature: int) -> bool:
        """Tell whether the feature is a number that could as well hold values between those that it has."""
        described = self._sample.features[feature]
        return not (feature in self.levels or described.ordered or described.time_unit)

    def values(self, feature: int) -> Floats:
        """Return a number's own values. Those that no square could hold count as missing."""
        values = self._sample.columns.dense(feature).take(self.rows)
        return np.where(np.abs(values) < MAX_VALUE, values, np.nan)

    def coded(self, feature: int) -> Floats:
        """Return centred columns: a number's normal score and whether it is missing, or a category's indicators."""
        if self.is_nominal(feature):
            levels = self.by_frequency(feature)
            counts = np.bincount(levels)
            n_shown = len(counts)
            if n_shown > tuning.MAX_INDICATORS:  # the trees learn the smaller ones of so many levels
                n_shown = int(np.sum(counts[: tuning.MAX_INDICATORS] >= tuning.MIN_LEVEL_ROWS))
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

    def design_effect(self, values: Floats) -> float:
        """Return that of values in the first rows."""
        return design_effect(values, [sets[: len(values)] for sets in self.groupings])

    def _binned(self, feature: int) -> Ints:
        """Number the bins. The last one holds a number's missing values, or a category's rarest levels."""
        max_levels = 4 * self.n_quantiles
        if self.is_nominal(feature):
            return self.by_frequency(feature).clip(max=max_levels)
        if feature in self.levels and self.levels[feature].max() < max_levels:
            return self.levels[feature]
        # Ranks alone would give the tails too few bins.
        scores = self.normal_scores(feature)
        places = (ndtr(scores) + (scores / 6 + 0.5).clip(0, 1)) / 2
        return (np.nan_to_num(places, nan=1) * self.n_quantiles).astype(int)

    def _blocks(self, features: list[int]) -> dict[int, Floats]:
        """Code the features. The last categories get no indicators once there is no room, and keep their levels."""
        blocks = {}
        room = tuning.MAX_COLUMNS - len(features)
        for feature in features:
            block = self.coded(feature).astype(np.float32)
            if self.is_nominal(feature) and feature in self.levels and len(block) - 1 > room:
                block = block[:0]
            blocks[feature] = block
            room -= len(block) - 1
        return blocks
