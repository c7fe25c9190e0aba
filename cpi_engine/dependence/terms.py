"""Least squares on terms that are added one at a time, in the manner of Friedman's (1991) MARS.

A term is a product of factors, and a factor is a curve or a step in one column. Trees would need many splits for such
a surface, and leave it rough where the rows are few.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from cpi_engine.arrays import Floats

# z, z² and the first cosines of the rank, which together can follow any smooth curve.
N_CURVES = 6
MOST_TERMS, MOST_FACTORS = 24, 4
N_TRIED = 12
# The products of two of the first columns may be extended even if they explain nothing alone.
N_PAIRED = 5


class Factor(NamedTuple):
    """A curve by its number, or with None a step at `threshold`."""

    column: int
    curve: int | None
    threshold: float = 0.0


Term = tuple[Factor, ...]


def term_values(terms: Sequence[Term], columns: Floats) -> Floats:
    """Terms by rows. `columns` is columns by rows, on the scale of normal scores."""
    factors = {factor: _factor_values(factor, columns) for factor in {factor for term in terms for factor in term}}
    values = np.ones((len(terms), columns.shape[1]), np.float32)
    for own, term in zip(values, terms, strict=True):
        for factor in term:
            own *= factors[factor]
    return values


def _factor_values(factor: Factor, columns: Floats) -> Floats:
    z = columns[factor.column]
    if factor.curve is None:
        return np.where(z > factor.threshold, np.float32(1), np.float32(-1))
    return z if factor.curve == 0 else z * z - 1 if factor.curve == 1 else np.cos(np.pi * (factor.curve - 1) * ndtr(z))


def select_terms(columns: Floats, target: Floats, inflation: float) -> list[Term]:
    """The constant, the first column, and the terms that explain more of the target than chance would."""
    search, fit = _Search(columns), _Fit(target)
    terms: list[Term] = [(), (Factor(0, 0),)]
    for values in term_values(terms, columns):
        fit.add(values)
    while len(terms) < min(MOST_TERMS, len(target) / inflation / 8):
        tried, values = search.promising(fit.residuals)
        gains, statistics = fit.tests(values)
        # Each further factor, and each threshold, multiplies the candidates that were chosen from.
        choices = np.array([len(term) - 1 + (term[-1].curve is None) for term in tried])
        prices = 2 * np.log(len(search.factors) + 20) + 5 * choices
        merits = np.where(statistics > prices * inflation, gains - prices * fit.residuals.var(), -np.inf)
        if merits.max() == -np.inf:
            break
        best = int(merits.argmax())
        terms.append(tried[best])
        fit.add(values[best])
        search.extend(tried[best])
    return terms


class _Search:
    """The candidates: every step, and every parent times every curve."""

    def __init__(self, columns: Floats) -> None:
        self.columns, self.order = columns, columns.argsort(axis=1)
        self.rising = np.take_along_axis(columns, self.order, axis=1)
        n_left, n_rows = np.arange(1, columns.shape[1], dtype=np.float32), columns.shape[1]
        self.step_weights = (np.diff(self.rising, axis=1) > 0) * (n_rows / (n_left * (n_rows - n_left)))
        n_curves = np.minimum((self.step_weights > 0).sum(axis=1), N_CURVES).clip(min=1)
        self.factors = [Factor(column, curve) for column, n in enumerate(n_curves) for curve in range(n)]
        self.curves = term_values([(factor,) for factor in self.factors], columns)
        self.squares = self.curves**2
        self.parents: list[Term] = []
        self.values, self.variances = self.curves[:0], np.empty((0, len(self.factors)), np.float32)
        lines = [Factor(column, 0) for column in range(len(columns))]
        self._add([(), *((line,) for line in lines), *combinations(lines[1 : N_PAIRED + 1], 2)])

    def extend(self, term: Term) -> None:
        self._add([term, *((factor,) for factor in term)])

    def promising(self, residuals: Floats) -> tuple[list[Term], Floats]:
        """Judged alone, without regard to what the terms so far can already fit."""
        residuals = residuals.astype(np.float32)
        gains = ((self.values * residuals) @ self.curves.T) ** 2 / self.variances
        n_tried = min(N_TRIED, gains.size)
        best = np.unravel_index(np.argpartition(gains.ravel(), -n_tried)[-n_tried:], gains.shape)
        # Single factors have a lower price, so the best two are always tried.
        pairs = [*zip(*best, strict=True), *((0, factor) for factor in gains[0].argsort()[-2:])]
        terms = [(*self.parents[parent], self.factors[factor]) for parent, factor in pairs]
        values = [self.values[parent] * self.curves[factor] for parent, factor in pairs]

        steps = residuals[self.order[:, :-1]].cumsum(axis=1) ** 2 * self.step_weights
        column, place = np.unravel_index(steps.argmax(), steps.shape)
        step = Factor(int(column), None, float(self.rising[column, place : place + 2].mean()))
        return [*terms, (step,)], np.array([*values, _factor_values(step, self.columns)], np.float64)

    def _add(self, parents: Sequence[Term]) -> None:
        new = [each for each in dict.fromkeys(parents) if each not in self.parents and len(each) < MOST_FACTORS]
        values, n_rows = term_values(new, self.columns), self.columns.shape[1]
        variances = values**2 @ self.squares.T - (values @ self.curves.T) ** 2 / n_rows
        self.parents += new
        self.values = np.concatenate([self.values, values])
        self.variances = np.concatenate([self.variances, np.maximum(variances, 1e-3 * n_rows)])


class _Fit:
    """Least squares through an orthonormal basis of the terms so far."""

    def __init__(self, target: Floats) -> None:
        self.residuals, self.basis, self.leverage = target.copy(), np.empty((0, len(target))), np.zeros(len(target))

    def add(self, values: Floats) -> None:
        direction = self._directions(values[None].astype(np.float64))[0]
        self.residuals -= direction * (direction @ self.residuals)
        self.basis, self.leverage = np.vstack([self.basis, direction]), self.leverage + direction**2

    def tests(self, values: Floats) -> tuple[Floats, Floats]:
        """By term: the fall in the sum of squares, and its χ². That uses each row's error when it is left out, so
        that neither a varying spread nor a few extreme rows can bring a term in."""
        directions = self._directions(values)
        along, squares = directions @ self.residuals, directions**2
        left_out = (self.residuals - along[:, None] * directions) / np.maximum(1 - self.leverage - squares, 1e-3)
        return along**2, along**2 / np.maximum((squares * left_out**2).sum(axis=1), self.residuals.var() / 2 + 1e-12)

    def _directions(self, values: Floats) -> Floats:
        new = values - (values @ self.basis.T) @ self.basis
        lengths = np.sqrt(np.einsum("ij,ij->i", new, new))
        return new / np.where(lengths > 1e-4 * np.sqrt(values.shape[1]), lengths, np.inf)[:, None]
