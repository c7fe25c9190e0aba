"""The features as the score models see them: by rank, so that neither skew nor outliers matter."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.special import ndtri

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data import Columns, Feature, mid_ranks

N_FOLDS = 5
MOST_COLUMNS = 1000
MOST_INDICATORS = 32
STEPS = 96
MOST_BINS = 256


class Design:
    """The predictors, with their rows in a fixed random order in which each fold is a slice.

    Attributes
    ----------
    rows
        The sample's row at each position.
    features
        The predictors: as many of the candidates as `MOST_COLUMNS` has room for.
    matrix, owner
        Columns by positions for linear models, and the feature that each column codes.
    bins, is_nominal
        Predictors by positions for trees, and whether a predictor's bins have no order.
    """

    def __init__(self, columns: Columns, features: Sequence[Feature], candidates: Ints) -> None:
        self._columns, self._features = columns, features
        self.rows = np.random.default_rng(0).permutation(columns.n_rows)
        ends = np.unique(np.linspace(0, columns.n_rows, N_FOLDS + 1).astype(int)).tolist()
        self.folds = [slice(start, stop) for start, stop in pairwise(ends)]

        blocks: dict[int, Floats] = {}
        room = MOST_COLUMNS
        for feature in candidates.tolist():
            blocks[feature] = self.coded(feature)
            room -= len(blocks[feature])
            if room <= 0:
                break
        self.features = np.sort(list(blocks))
        self.owner = np.repeat(self.features, [len(blocks[feature]) for feature in self.features])
        self.matrix = np.concatenate([blocks.pop(feature) for feature in self.features])
        self.bins = np.array([self._binned(feature) for feature in self.features])
        self.is_nominal = np.array([features[feature].is_categorical for feature in self.features])

    def coded(self, feature: int) -> Floats:
        """Centred columns: a number's normal score and whether it is missing, or a category's indicators."""
        if self._features[feature].is_categorical:
            levels = self._levels(feature) % MOST_INDICATORS
            coded = (levels == np.arange(levels.max() + 1)[:, None]).astype(np.float64)
            coded = coded[:1] if len(coded) == 2 else coded
        else:
            quantile = self._quantiles(feature)
            missing = np.isnan(quantile)
            score = ndtri(np.where(missing, 0.5, quantile))
            coded = np.array([score / (score.std() or 1), missing])
        coded = coded[np.ptp(coded, axis=1) > 0]
        return coded - coded.mean(axis=1, keepdims=True)

    def outside(self, fold: slice) -> Bools:
        others = np.ones(len(self.rows), bool)
        others[fold] = False
        return others

    def _binned(self, feature: int) -> Ints:
        if self._features[feature].is_categorical:
            return (self._levels(feature) % MOST_BINS).astype(np.uint8)
        return stepped(self._quantiles(feature))

    def _quantiles(self, feature: int) -> Floats:
        return mid_ranks(self._columns.dense(feature)[self.rows])

    def _levels(self, feature: int) -> Ints:
        """Numbered from the most frequent, so that libraries that order labels differently get the same.

        Missing is a level like any other.
        """
        values = self._columns.dense(feature)[self.rows]
        _, first, kind, counts = np.unique(values, return_index=True, return_inverse=True, return_counts=True)
        return np.argsort(np.lexsort((first, -counts)))[kind]


def stepped(ranks: Floats) -> Ints:
    """Bins of equal width in the normal score. They keep the tails fine, where a curve is steepest."""
    score = ndtri(ranks) / -ndtri(0.25 / len(ranks))
    return np.nan_to_num((score + 1) / 2 * STEPS, nan=STEPS).astype(np.uint8)
