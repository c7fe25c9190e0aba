"""A unit's balancing score: the mean and the spread that the other features predict for each of its columns."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cpi_engine import tuning
from cpi_engine.arrays import Floats
from cpi_engine.data import is_two_valued, without_far_values
from cpi_engine.kernels.products import combine_columns
from cpi_engine.score_models.cross_fitting import OtherFeatures, OutOfFold, ScoreModels
from cpi_engine.score_models.design import Design, is_outside
from cpi_engine.score_models.screen import follows_a_feature
from cpi_engine.score_models.values import ValueFit

SD_PER_MEAN_DEVIATION = np.sqrt(np.pi / 2)  # for a normal distribution
EXACT = 1e-6  # smaller deviations, as a share of the values' spread, are rounding


class ColumnScore(NamedTuple):
    """A column score holds one coded column of a `feature`, and its predicted mean and spread where these vary.

    `shape` is the spread of its deviations, which tells two peaks from one. Rows are in the design's order.
    If the predictions come from a `value_fit`, the spread is on that fit's scale, as a share of its values' spread.
    Such a fit `has_like_residuals` if they show no sign of following any other feature.
    """

    feature: int
    values: Floats
    mean: Floats | None
    by_ranks: OutOfFold
    spread: Floats | None = None
    shape: Floats | None = None
    value_fit: ValueFit | None = None
    has_like_residuals: bool = False


class Score(NamedTuple):
    """A score holds the predictions for all of a unit's columns.

    `r_squared` is the share of the columns' variance that their means explain. `nonlinear_share` is the largest share
    of what a linear model leaves of a column, or of its deviations, that the other models explain.
    """

    columns: list[ColumnScore]
    r_squared: float
    nonlinear_share: float

    def coordinates(self, n_rows: int) -> Floats:
        """Stack the predictions into shape (n_coordinates, n_rows), all on the scale of the unit's own columns."""
        parts = [
            part for column in self.columns for part in (column.mean, column.spread, column.shape) if part is not None
        ]
        return np.array(parts, np.float64).reshape(-1, n_rows)


def score_of(models: ScoreModels, members: Sequence[int]) -> Score:
    """Predict the features `members` from the others.

    A prediction that does no better than a constant would only add noise, and is dropped.
    """
    others = OtherFeatures(models, members)
    scored = [
        _column_score(others, feature, target)
        for feature in members
        for target in _targets(models.design, feature, members)
    ]
    columns = [column for column, _ in scored]
    total = sum(column.values @ column.values for column in columns)
    errors = sum(((column.values - (0 if column.mean is None else column.mean)) ** 2).sum() for column in columns)
    varies = total > 0 or any(models.design.by_frequency(feature).any() for feature in members)
    r_squared = max(1 - errors / total, 0) if total else 0 if varies else np.nan
    return Score(columns, float(r_squared), max([0.0, *(share for _, share in scored)]))


def _column_score(others: OtherFeatures, feature: int, target: Floats) -> tuple[ColumnScore, float]:
    """Return the score of one coded column, and its nonlinear share."""
    predicted = others.predict(target)
    if not is_two_valued(target) and (fit := _better_value_fit(others, feature, target, predicted.values)):
        return _score_of_values(others, feature, target, predicted, fit), 0.0
    mean = predicted.values if _explained(target, target - predicted.values) > 0 else None
    deviation = np.abs(target if mean is None else target - mean)
    share = 0 if mean is None else _explained(target - predicted.linear, deviation)
    if is_two_valued(target):  # the mean says it all
        return ColumnScore(feature, target, mean, predicted), share
    spread, spread_share = _predict_spread(others, deviation)
    shape, shape_share = None, 0.0
    if max(share, spread_share) < tuning.MIN_SPREAD_SHARE:
        shape, shape_share = _predict_spread(others, np.abs(deviation - deviation.mean()))
    return ColumnScore(feature, target, mean, predicted, spread, shape), max(share, spread_share, shape_share)


def _better_value_fit(others: OtherFeatures, feature: int, target: Floats, by_ranks: Floats) -> ValueFit | None:
    """Return the model of the feature's values that predicts the coded `target` best, if it beats the ranks' models.

    A long tail is too thin for ranks. So a model of its logarithms need only do about as well, on either scale.
    """
    best, least = None, np.inf
    for scale, dropped in others.scales:
        if fit := scale.fit(feature, dropped):
            first = slice(len(fit.mean))
            known = ~np.isnan(fit.values[first])
            values, mean, coded, ranked = (each[first][known] for each in (fit.values, fit.mean, target, by_ranks))
            share = 1 - _explained(coded - ranked, coded - coding_of(values, coded)(mean))
            is_better = share < tuning.MAX_VALUE_ERROR
            if fit.has_long_tail:
                in_logs = 1 - _explained(values - coding_of(coded, values)(ranked), values - mean)
                is_better = min(share, in_logs) < 1 / tuning.MAX_VALUE_ERROR
            if is_better and share < least:
                best, least = fit, share
    return best and best.completed()


def coding_of(values: Floats, coded: Floats) -> Callable[[Floats], Floats]:
    """Return a function from predictions of a number's `values`, in the first rows, to those of its `coded` column."""
    is_known = ~np.isnan(values)
    rising, rising_coded = np.sort(values[is_known]), np.sort(coded[is_known])

    def to_coded(predicted: Floats) -> Floats:
        rows = slice(len(predicted))
        on_scale = np.interp(predicted, rising, rising_coded)
        return np.where(np.isnan(values[rows]), coded[rows], on_scale)

    return to_coded


def _score_of_values(
    others: OtherFeatures, feature: int, target: Floats, by_ranks: OutOfFold, fit: ValueFit
) -> ColumnScore:
    score = ColumnScore(feature, target, coding_of(fit.values, target)(fit.mean), by_ranks, value_fit=fit)
    residuals = (fit.values - fit.mean) / np.nanstd(fit.values)
    near = without_far_values(np.nan_to_num(residuals))
    size = np.abs(near).mean()
    if size < EXACT:
        return score
    spread, _ = _predict_spread(others, np.abs(near) / size)
    if spread is not None:
        return score._replace(spread=spread * size)
    are_alike = not (np.isnan(residuals).any() or follows_a_feature(others.models.design, near, others.members))
    return score._replace(has_like_residuals=are_alike)


def _predict_spread(others: OtherFeatures, deviation: Floats) -> tuple[Floats | None, float]:
    """Predict absolute deviations, on the scale of a standard deviation. Also return the share that this explains."""
    if not follows_a_feature(others.models.design, deviation, others.members):
        return None, 0.0
    centred = deviation - deviation.mean()
    varying = others.predict(centred).values
    share = _explained(centred, centred - varying)
    return SD_PER_MEAN_DEVIATION * (deviation.mean() + varying) if share > 0 else None, share


def _explained(before: Floats, after: Floats) -> float:
    return float(1 - (after @ after + 1e-9) / (before @ before + 1e-9))


def _targets(design: Design, feature: int, members: Sequence[int]) -> Floats:
    if design.is_nominal(feature) and design.by_frequency(feature).max() >= tuning.MAX_LEVELS:
        return level_summaries(design, feature, members)
    return design.coded(feature)


def level_summaries(design: Design, feature: int, members: Sequence[int]) -> Floats:
    """Summarize a category by the combinations of other columns and their squares that differ most between levels.

    Rows are in the design's order. A row gets the mean of the level's other rows. With its own among them, the columns
    would seem to predict any category of small levels.
    """
    levels = design.by_frequency(feature)
    others = design.matrix[is_outside(design.owner, members), : design.n_fitted]
    fitted_levels = levels[: others.shape[1]]
    n_levels = levels.max() + 1
    counts = np.bincount(fitted_levels, minlength=n_levels)
    table = np.vstack([others, others**2 / 2])
    table -= table.mean(axis=1, keepdims=True)
    sums = np.zeros((len(table), n_levels))
    by_level = table.take(np.argsort(fitted_levels, kind="stable"), axis=1)
    sums[:, counts > 0] = np.add.reduceat(by_level, (counts.cumsum() - counts)[counts > 0], axis=1, dtype=np.float64)
    directions = np.linalg.svd(sums / np.sqrt(counts.clip(min=1)), full_matrices=False)[0].T[: tuning.N_SUMMARIES]
    summaries = []
    for values, totals in zip(combine_columns(table, directions), directions @ sums, strict=True):
        own = np.pad(values, (0, len(levels) - len(fitted_levels)))
        means = (totals[levels] - own) / (counts[levels] - 1).clip(min=1)
        means -= means.mean()
        # The best of many directions shows some agreement by chance: about a standard error for each.
        z = means[: len(fitted_levels)] @ values / (np.linalg.norm(means[: len(fitted_levels)]) * values.std() + 1e-9)
        if means.std() > 1e-6 and z > tuning.MIN_SUMMARY_Z + np.sqrt(len(table)):
            sign = -1 if (means**3).sum() < 0 else 1  # a direction's own is arbitrary
            summaries.append(sign * means / means.std())
    return np.reshape(summaries, (-1, len(levels)))
