"""The few other features that carry most of what the rest predicts of a column."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import chain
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
            if 1 - np.var(deviation - column.spread / SD_PER_MEAN_DEVIATION) / deviation.var() <= r_squared:
                continue
            # Where most values are tied, their deviation from a predicted mean would mostly repeat that mean.
            size = np.abs(column.values - np.median(column.values))
            size -= size.mean()
            predicted = OtherFeatures(models, [feature]).predict(size)
            share = float(1 - np.mean((size - predicted.values) ** 2) / size.var())
            if share > r_squared:
                r_squared, targets = share, [(size, predicted)]
    if not r_squared >= MIN_R_SQUARED:
        return ColumnDependence(r_squared, [])
    return ColumnDependence(r_squared, best_few(_elimination_for(design, targets), r_squared))


def best_predictors(design: Design, target: Floats, predicted: OutOfFold) -> list[int]:
    """List the few features behind the prediction of any centred target, the best first."""
    return [feature for feature, _ in _elimination_for(design, [(target, predicted)])]


def _elimination_for(design: Design, targets: Sequence[tuple[Floats, OutOfFold]]) -> list[tuple[int, float]]:
    candidates = _candidates(design, [predicted for _, predicted in targets])
    is_linear = not any(predicted.predictors.features for _, predicted in targets)
    values = np.array([target[: tuning.MAX_SCREENED_ROWS] for target, _ in targets])
    return _elimination(candidates, _Basis(design, candidates, values, is_linear).r_squared)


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
    """A basis holds curves and products of the candidate features, and their cross-products with the targets."""

    def __init__(self, design: Design, candidates: Sequence[int], targets: Floats, is_linear: bool) -> None:
        self.n_rows, self.squares = targets.shape[1], float(np.sum(targets**2))
        lines = {feature: design.matrix[design.owner == feature, : self.n_rows] for feature in candidates}
        curves = lines if is_linear else {each: _curves(design, each, lines[each], targets) for each in candidates}
        table = np.vstack([np.ones(self.n_rows), *curves.values()])
        self.needs: list[set[int]] = [set(), *({feature} for feature, of_one in curves.items() for _ in of_one)]
        if not is_linear:
            residuals = targets - np.linalg.solve(_gram(table), table @ targets.T).T @ table
            found = (best_products(design, candidates, of_target, design.counts) for of_target in residuals)
            products = list(dict.fromkeys(chain(*found)))
            table = np.vstack([table, product_values(design, products, self.n_rows)])
            self.needs += [{int(design.owner[factor.column]) for factor in product} for product in products]
        self.gram, self.cross = _gram(table), table @ targets.T
        self.total = self._variance_left(set())

    def r_squared(self, features: Collection[int]) -> float:
        return 1 - self._variance_left(set(features)) / self.total

    def _variance_left(self, features: set[int]) -> float:
        used = np.array([term for term, needs in enumerate(self.needs) if needs <= features])
        cross = self.cross[used]
        explained = np.vdot(cross, np.linalg.solve(self.gram[used[:, None], used], cross))
        return float(self.squares - explained) / max(self.n_rows - len(used), 1) + 1e-12


def _gram(table: Floats) -> Floats:
    return table @ table.T + 1e-6 * table.shape[1] * np.eye(len(table))


def _curves(design: Design, feature: int, lines: Floats, targets: Floats) -> Floats:
    """Return a feature's columns, a number's cosines, and for many levels each target's mean in their other rows."""
    curves = [lines]
    if len(lines) and design.is_measured(feature):
        curves.append(np.cos(np.pi * np.arange(1, N_COSINES + 1, dtype=np.float32)[:, None] * ndtr(lines[0])))
    if feature in design.levels and design.levels[feature].max() >= tuning.MAX_INDICATORS:
        levels = design.levels[feature][: targets.shape[1]]
        sums = np.array([np.bincount(levels, target) for target in targets])
        means = (sums[:, levels] - targets) / np.bincount(levels)[levels]
        # Beside a level's indicator, that mean would give the row's own value away.
        curves = [means] if design.is_nominal(feature) else [*curves, means]
    return np.vstack(curves)
