"""The few other features that carry most of what the rest predicts of a column."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Floats
from cpi_engine.data import is_two_valued
from cpi_engine.kernels.terms import N_CURVES
from cpi_engine.score_models.cross_fitting import CrossFitting, FirstFold, OtherFeatures
from cpi_engine.score_models.design import Design
from cpi_engine.score_models.levels import level_means
from cpi_engine.score_models.nonlinear import MOST_SEARCHED_ROWS
from cpi_engine.score_models.scores import MOST_LEVELS, SD_PER_MEAN_DEVIATION, ColumnScore, Score, coding_of, score_of
from cpi_engine.score_models.screen import CandidatePredictors
from cpi_engine.score_models.terms import Factor, select_terms, term_values
from cpi_engine.score_models.values import ValueFit

# All four are empirical.
LEAST_R_SQUARED = 0.05  # below it, no stand-ins are sought
LEAST_GAIN = 0.01  # the list ends once it is this close to its best R²
MOST_STAND_INS = 5
N_CANDIDATES = 4  # taken from the screen
# A column is arithmetic at this R². A term adds at least this share of what the largest does.
EXACT_R_SQUARED, LEAST_TERM = 0.999, 1e-3


class ColumnDependence(NamedTuple):
    """`stand_ins` are features, the best first, each with the R² that is reached once it is added.

    `terms` are all the features from which arithmetic gives the column, such as the parts of a total.
    """

    r_squared: float
    stand_ins: list[tuple[int, float]]
    terms: tuple[int, ...] = ()


def column_dependence(models: CrossFitting, feature: int, score: Score | None = None) -> ColumnDependence:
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
    r_squared, targets = score.r_squared, [(column.values, column.first_fold) for column in score.columns]
    for column in score.columns:
        if column.spread is not None:
            deviation = np.abs(column.values - (0 if column.mean is None else column.mean))
            share = 1 - np.var(deviation - column.spread / SD_PER_MEAN_DEVIATION) / deviation.var()
            if share > r_squared:
                centred = deviation - deviation.mean()
                r_squared, targets = share, [(centred, OtherFeatures(models, [feature]).first_fold(centred))]
    if not r_squared >= LEAST_R_SQUARED:
        return ColumnDependence(r_squared, [])
    candidates = _candidates(design, [first_fold for _, first_fold in targets])
    bases = [_Basis(design, candidates, target, first_fold.candidates) for target, first_fold in targets]
    total = sum(basis.variance_left(()) for basis in bases)

    def reached_by(features: Collection[int]) -> float:
        return 1 - sum(basis.variance_left(features) for basis in bases) / total

    return ColumnDependence(r_squared, _best_first(candidates, reached_by, r_squared))


def _by_values(column: ColumnScore, fit: ValueFit, r_squared: float) -> ColumnDependence:
    sizes = fit.sizes()
    terms = np.flatnonzero(sizes > LEAST_TERM * sizes.max())
    largest = terms[np.argsort(-sizes[terms])[: MOST_STAND_INS + 1]]
    to_coded = coding_of(fit.values, column.values)
    coded = column.values[: len(fit.scale.fitted)]

    def reached_by(features: Collection[int]) -> float:
        predicted = to_coded(fit.scale.refitted(column.feature, list(features)))
        return 1 - float(np.mean((coded - predicted) ** 2) / coded.var())

    stand_ins = _best_first(sorted(largest.tolist()), reached_by, r_squared)
    return ColumnDependence(r_squared, stand_ins, tuple(terms.tolist()) if r_squared >= EXACT_R_SQUARED else ())


def _best_first(
    candidates: Sequence[int], reached_by: Callable[[Collection[int]], float], r_squared: float
) -> list[tuple[int, float]]:
    """Rank the candidates by backward elimination, each with the R² reached once it is added, and keep the best few.

    Adding the best in turn would miss two that count only together.
    """
    kept = list(candidates)
    path: list[tuple[int, float]] = []
    reached = reached_by(kept)
    while kept:
        without = [reached_by(set(kept) - {feature}) for feature in kept]
        path.insert(0, (kept.pop(int(np.argmax(without))), reached))
        reached = max(without)
    path = path[:MOST_STAND_INS]
    rising = np.maximum.accumulate(np.clip([value for _, value in path], 0, r_squared))
    n_kept = np.count_nonzero(rising < rising.max(initial=0) - LEAST_GAIN) + 1
    return [(other, float(value)) for (other, _), value in zip(path, rising, strict=True)][:n_kept]


def _candidates(design: Design, first_folds: Sequence[FirstFold]) -> list[int]:
    """Return the features with the largest coefficients, and those that the screen ranks highest."""
    coefficients, screened = zip(*first_folds, strict=True)
    weights = np.bincount(design.owner, np.sum(np.square(coefficients), axis=0))
    votes = Counter[int]()
    for predictors in filter(None, screened):
        ranked = dict.fromkeys([*predictors.level_features, *design.owner[predictors.columns].tolist()])
        votes.update({feature: N_CANDIDATES - rank for rank, feature in enumerate(list(ranked)[:N_CANDIDATES])})
    largest = [feature for feature in np.argsort(-weights)[: MOST_STAND_INS + 1].tolist() if weights[feature]]
    return sorted({*largest, *(int(feature) for feature, _ in votes.most_common(N_CANDIDATES))})


class _Basis:
    """A basis holds terms in the candidate features.

    It keeps their cross-products with one target on the first fold's training rows.
    """

    def __init__(
        self, design: Design, candidates: Sequence[int], target: Floats, screened: CandidatePredictors | None
    ) -> None:
        fold = design.folds[0]
        owners = []
        columns = []
        stride = -(-len(fold.train) // MOST_SEARCHED_ROWS)
        rows = fold.train[::stride]
        for feature in candidates:
            levels_differ = screened is not None and feature in screened.level_features
            if feature in design.levels and (design.is_nominal(feature) or levels_differ):
                means = level_means(design, fold, feature, target[fold.train])[: len(fold.train)]
                owners.append(feature)
                columns.append(means[::stride] / (means.std() or 1))
            for column in np.flatnonzero(design.owner == feature)[:MOST_LEVELS]:
                owners.append(feature)
                columns.append(design.matrix[column].take(rows))
        table = np.array(columns, np.float32).reshape(-1, len(rows))
        curves = [
            (Factor(column, curve),)
            for column, column_values in enumerate(table)
            for curve in range(1 if screened is None or is_two_valued(column_values) else N_CURVES)
        ]
        terms = list(
            dict.fromkeys([(), *curves, *(select_terms(table, target[rows], 1) if screened and owners else ())])
        )
        self.needs = [{owners[factor.column] for factor in term} for term in terms]
        values = term_values(terms, table).astype(np.float64)
        self.gram = values @ values.T
        self.target = target[rows]
        self.cross = values @ self.target
        self.gram[np.diag_indices(len(terms))] += 1e-6 * len(rows)

    def variance_left(self, features: Collection[int]) -> float:
        used = np.flatnonzero([needs.issubset(features) for needs in self.needs])
        explained = self.cross[used] @ np.linalg.solve(self.gram[used][:, used], self.cross[used])
        return float(self.target @ self.target - explained) / max(len(self.target) - len(used), 1) + 1e-12
