"""The few other features that carry most of what the rest predicts of a column."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from cpi_engine import tuning
from cpi_engine.arrays import Floats
from cpi_engine.score_models.cross_fitting import OtherFeatures, OutOfFold, ScoreModels
from cpi_engine.score_models.design import Design
from cpi_engine.score_models.products import best_products, product_values
from cpi_engine.score_models.scores import SD_PER_MEAN_DEVIATION, ColumnScore, Score, coding_of, score_of
from cpi_engine.score_models.values import ValueFit

# All these are empirical.
MIN_R_SQUARED = 0.05  # below it, no stand-ins are sought
MIN_GAIN = 0.01  # the list ends once it is this close to its best R²
MAX_STAND_INS = 5
N_CANDIDATES = 4  # taken from the learner's predictors
N_COSINES = 6  # of each candidate's rank
# A column is arithmetic at this R². A term adds at least this share of what the largest does.
EXACT_R_SQUARED, MIN_TERM = 0.999, 1e-3


class ColumnDependence(NamedTuple):
    """`stand_ins` are features, the best first, each with the R² that is reached once it is added.

    `terms` are all the features from which arithmetic gives the column, such as the parts of a total.
    """

    r_squared: float
    stand_ins: list[tuple[int, float]]
    terms: tuple[int, ...] = ()


def column_dependence(models: ScoreModels, feature: int, score: Score | None = None) -> ColumnDependence:
    """Return how well the other features predict a column, and which of them do it.

    Where they tell more of its spread than of its mean, as a square tells of x, the spread counts.
    """
    design = models.design
    copies = np.flatnonzero(design.copies == design.copies[feature]).tolist()
    copies.remove(feature)
    if copies:
        return ColumnDependence(1.0, [(copies[0], 1.0)])
    score = score or score_of(models, [feature])
    if score.columns and score.columns[0].value_fit is not None:
        return _by_values(score.columns[0], score.columns[0].value_fit, score.r_squared)
    r_squared, targets = score.r_squared, [(column.values, column.by_ranks) for column in score.columns]
    for column in score.columns:
        if column.spread is not None:
            deviation = np.abs(column.values - (0 if column.mean is None else column.mean))
            share = 1 - np.var(deviation - column.spread / SD_PER_MEAN_DEVIATION) / deviation.var()
            if share > r_squared:
                centred = deviation - deviation.mean()
                r_squared, targets = share, [(centred, OtherFeatures(models, [feature]).predict(centred))]
    if not r_squared >= MIN_R_SQUARED:
        return ColumnDependence(r_squared, [])
    return ColumnDependence(r_squared, best_few(_elimination_for(design, targets), r_squared))


def best_predictors(design: Design, target: Floats, predicted: OutOfFold) -> list[int]:
    """List the few features behind the prediction of any centred target, the best first."""
    return [feature for feature, _ in _elimination_for(design, [(target, predicted)])]


def _elimination_for(design: Design, targets: Sequence[tuple[Floats, OutOfFold]]) -> list[tuple[int, float]]:
    candidates = _candidates(design, [predicted for _, predicted in targets])
    bases = [_Basis(design, candidates, target, not predicted.predictors.features) for target, predicted in targets]
    total = sum(basis.variance_left(()) for basis in bases)

    def reached_by(features: Collection[int]) -> float:
        return 1 - sum(basis.variance_left(features) for basis in bases) / total

    return _elimination(candidates, reached_by)


def _by_values(column: ColumnScore, fit: ValueFit, r_squared: float) -> ColumnDependence:
    sizes = fit.sizes()
    terms = np.flatnonzero(sizes > MIN_TERM * sizes.max())
    largest = terms[np.argsort(-sizes[terms])[: MAX_STAND_INS + 1]]
    to_coded = coding_of(fit.values, column.values)
    coded = column.values[: len(fit.scale.fitted)]

    def reached_by(features: Collection[int]) -> float:
        predicted = to_coded(fit.scale.refitted(column.feature, list(features)))
        return 1 - float(np.mean((coded - predicted) ** 2) / coded.var())

    stand_ins = best_few(_elimination(sorted(largest.tolist()), reached_by), r_squared)
    return ColumnDependence(r_squared, stand_ins, tuple(terms.tolist()) if r_squared >= EXACT_R_SQUARED else ())


def _elimination(candidates: Sequence[int], reached_by: Callable[[Collection[int]], float]) -> list[tuple[int, float]]:
    """Rank the candidates by backward elimination, each with the R² reached once it is added.

    Adding the best in turn would miss two that count only together.
    """
    kept = list(candidates)
    path: list[tuple[int, float]] = []
    reached = reached_by(kept)
    while kept:
        without = [reached_by(set(kept) - {feature}) for feature in kept]
        path.insert(0, (kept.pop(int(np.argmax(without))), reached))
        reached = max(without)
    return path[:MAX_STAND_INS]


def best_few(path: Sequence[tuple[int, float]], r_squared: float) -> list[tuple[int, float]]:
    """Cut a path of features and the values that they reach, once it is close to its best."""
    rising = np.maximum.accumulate(np.clip([value for _, value in path], 0, r_squared))
    n_kept = np.count_nonzero(rising < rising.max(initial=0) - MIN_GAIN) + 1
    return [(other, float(value)) for (other, _), value in zip(path, rising, strict=True)][:n_kept]


def _candidates(design: Design, predictions: Sequence[OutOfFold]) -> list[int]:
    """Return the features with the largest coefficients, and those that the learner ranks highest."""
    weights = np.bincount(design.owner, sum(predicted.coefficients**2 for predicted in predictions))
    votes = Counter[int]()
    for predicted in predictions:
        best = predicted.predictors.features[:N_CANDIDATES]
        votes.update({feature: N_CANDIDATES - rank for rank, feature in enumerate(best)})
    largest = [feature for feature in np.argsort(-weights)[: MAX_STAND_INS + 1].tolist() if weights[feature]]
    return sorted({*largest, *(feature for feature, _ in votes.most_common(N_CANDIDATES))})


class _Basis:
    """A basis holds curves and products of the candidate features, and their cross-products with one target."""

    def __init__(self, design: Design, candidates: Sequence[int], target: Floats, is_linear: bool) -> None:
        rows = slice(tuning.MAX_SCREENED_ROWS)
        self.target = target[rows]
        terms: list[tuple[set[int], Floats]] = [(set(), np.ones(len(self.target)))]
        for feature in candidates:
            curves = (
                design.matrix[design.owner == feature, rows] if is_linear else _curves(design, feature, self.target)
            )
            terms += [({feature}, curve) for curve in curves]
        additive = np.array([values for _, values in terms])
        residuals = self.target - np.linalg.solve(_gram(additive), additive @ self.target) @ additive
        for product in [] if is_linear else best_products(design, candidates, residuals, design.counts):
            needs = {int(design.owner[factor.column]) for factor in product}
            terms.append((needs, product_values(design, [product], len(self.target))[0]))
        self.needs = [needs for needs, _ in terms]
        table = np.array([values for _, values in terms])
        self.gram, self.cross = _gram(table), table @ self.target

    def variance_left(self, features: Collection[int]) -> float:
        used = np.flatnonzero([needs.issubset(features) for needs in self.needs])
        explained = self.cross[used] @ np.linalg.solve(self.gram[used][:, used], self.cross[used])
        return float(self.target @ self.target - explained) / max(len(self.target) - len(used), 1) + 1e-12


def _gram(table: Floats) -> Floats:
    return table @ table.T + 1e-6 * table.shape[1] * np.eye(len(table))


def _curves(design: Design, feature: int, target: Floats) -> list[Floats]:
    """Return a feature's columns, a number's cosines, and for many levels the target's mean in their other rows."""
    curves = list(design.matrix[design.owner == feature, : len(target)])
    if curves and design.is_measured(feature):
        curves += list(np.cos(np.pi * np.arange(1, N_COSINES + 1)[:, None] * ndtr(curves[0])))
    if feature in design.levels and design.levels[feature].max() >= tuning.MAX_INDICATORS:
        levels = design.levels[feature][: len(target)]
        means = (np.bincount(levels, target)[levels] - target) / np.bincount(levels)[levels]
        # Beside a level's indicator, that mean would give the row's own value away.
        return [means] if design.is_nominal(feature) else [*curves, means]
    return curves
