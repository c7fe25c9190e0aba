"""Least squares on terms that are added one by one, in the manner of Friedman's (1991) MARS.

A term is a product of factors, and a factor is a curve or a step in one column. Trees would need many splits for such
a surface, and leave it rough where the rows are few.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Floats
from cpi_engine.kernels.terms import N_CURVES, STEP, add_terms, find_best_steps, multiply_factors

# The limits of the search are empirical.
MOST_TERMS, MOST_FACTORS = 28, 4
# Each pass judges all candidates alone, and then tries the best of them together.
MOST_PASSES, N_TRIED = 5, 32
# The products of two of the first columns may be extended even if they explain nothing alone.
N_PAIRED = 5
FEWEST_STEPPED = 5  # rows on either side of a step


class Factor(NamedTuple):
    """A factor applies to one column a numbered curve of `kernels.terms`, or a `STEP` at the `threshold`."""

    column: int
    curve: int
    threshold: float = 0.0


Term = tuple[Factor, ...]


def term_values(terms: Sequence[Term], columns: Floats) -> Floats:
    """Evaluate terms, into shape (n_terms, n_rows). `columns` is columns by rows, on the scale of normal scores."""
    numbers = [number for index, term in enumerate(terms) for factor in term for number in (index, *factor)]
    factors = np.array(numbers, float).reshape(-1, 4)
    values = np.ones((len(terms), columns.shape[1]), np.float32)
    multiply_factors(values, np.ascontiguousarray(columns, np.float32), factors)
    return values


def select_terms(columns: Floats, target: Floats, inflation: float) -> list[Term]:
    """Return the constant, the first column, and the terms that explain more of the target than chance would."""
    search = _Search(columns)
    terms = list[Term]()
    most_terms = int(np.clip(len(target) / inflation / 8, 2, MOST_TERMS))
    basis = np.zeros((most_terms, len(target)), np.float32)
    residuals = target.astype(np.float32)
    leverage = np.zeros(len(target), np.float32)

    def add(tried: Sequence[Term], penalties: Floats) -> list[Term]:
        chosen = add_terms(term_values(tried, columns), penalties, basis, len(terms), residuals, leverage)
        return [tried[index] for index in chosen]

    terms += add([(), (Factor(0, 0),)], np.zeros(2))
    for _ in range(MOST_PASSES):
        tried = search.promising(residuals)
        # Each further factor, and each threshold, multiplies the candidates that were chosen from.
        choices = np.array([len(term) - 1 + (term[-1].curve == STEP) for term in tried])
        terms += (new := add(tried, inflation * (2 * np.log(len(search.factors) + 20) + 5 * choices)))
        if not new or len(terms) == most_terms:
            break
        search.extend([*new, *((factor,) for term in new for factor in term)])
    return terms


class _Search:
    """The search keeps the candidate terms: every step, and every parent times every curve."""

    def __init__(self, columns: Floats) -> None:
        self.columns = columns
        self.order = columns.argsort(axis=1)
        self.rising = np.sort(columns, axis=1)
        rises = self.rising[:, 1:] > self.rising[:, :-1]
        # What a step after each row takes from the centred residuals' squares, per squared sum of those below it.
        n_below = np.arange(1, columns.shape[1])
        n_above = n_below[::-1]
        self.step_weights = rises * ((np.minimum(n_below, n_above) >= FEWEST_STEPPED) * (1 / n_below + 1 / n_above))
        self.factors = [
            Factor(column, curve)
            for column, n_rises in enumerate(rises.sum(axis=1).tolist())
            for curve in range(1 if n_rises < 2 else N_CURVES)
        ]
        self.curves = term_values([(factor,) for factor in self.factors], columns)
        self.squares = self.curves**2
        self.parents: list[Term] = []
        self.values = self.curves[:0]
        self.sizes = np.empty((0, len(self.factors)), np.float32)
        lines = [Factor(column, 0) for column in range(len(columns))]
        self.extend([(), *((line,) for line in lines), *combinations(lines[1 : N_PAIRED + 1], 2)])

    def extend(self, parents: Sequence[Term]) -> None:
        new = [term for term in dict.fromkeys(parents) if term not in self.parents and len(term) < MOST_FACTORS]
        values = term_values(new, self.columns)
        self.parents += new
        self.values = np.concatenate([self.values, values])
        self.sizes = np.concatenate([self.sizes, values**2 @ self.squares.T + 1])

    def promising(self, residuals: Floats) -> list[Term]:
        """Return the candidates that best fit the residuals, without regard to what the terms so far can fit."""
        gains = ((self.values * residuals) @ self.curves.T) ** 2 / self.sizes
        best = np.unravel_index(np.argsort(-gains.ravel())[:N_TRIED], gains.shape)
        # Single factors have a lower penalty, so the best of them are always tried.
        singles = np.argsort(-gains[0])[: N_TRIED // 4].tolist()
        pairs = [*zip(best[0].tolist(), best[1].tolist(), strict=True), *((0, factor) for factor in singles)]
        products = dict.fromkeys((*self.parents[parent], self.factors[factor]) for parent, factor in pairs)
        return [*products, *self._best_steps(residuals)]

    def _best_steps(self, residuals: Floats) -> list[Term]:
        gains, places = np.empty(len(self.order)), np.zeros(len(self.order), np.int64)
        find_best_steps(residuals, self.order, self.step_weights, gains, places)
        steps: list[Term] = []
        for column in np.argsort(-gains)[:2].tolist():
            sides = self.rising[column, places[column] : places[column] + 2].tolist()
            steps.append((Factor(column, STEP, sum(sides) / 2 if gains[column] else 0.0),))
        return steps
