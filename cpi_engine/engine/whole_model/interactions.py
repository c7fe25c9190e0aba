"""How much of a prediction comes from two units together, beyond what each does alone.

Each row is predicted with new values for one unit, for the other, and for both. For an additive model the change under
both is the sum of the two others, however the features are correlated. The new values fit the rest of the row, so that
the model is not judged by what it does far from any data.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations
from typing import Literal

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Unit
from cpi_engine.engine.whole_model.baseline import some_predictions
from cpi_engine.engine.whole_model.effects import effect_outputs
from cpi_engine.engine.whole_model.exchange import conditional_donors
from cpi_engine.engine.whole_model.perturb import conditional_donors_of
from cpi_engine.engine.whole_model.predictor import Predictor, hosted
from cpi_engine.engine.whole_model.problem import Problem
from cpi_engine.inference import Baseline
from cpi_engine.sampling import ConditionalDonors
from cpi_engine.score_models import ScoreModels

Scale = Literal["prediction", "logarithm", "logit", "log hazard"]
MAX_ROWS, BLOCK_ROWS, N_DRAWS = 1500, 512, 4
MIN_PROBABILITY = 1e-12  # below it, 1 − p has too few digits


def interaction_strengths(
    problem: Problem, baseline: Baseline, models: ScoreModels, units: Sequence[Unit], scale: Scale
) -> Floats:
    """Return units by units: the share of the prediction's variance on this scale, above the diagonal."""
    conditional = conditional_donors_of(problem, baseline, models, units, N_DRAWS)
    chosen, parts = some_predictions(problem.folds, problem.structure.shuffled, MAX_ROWS, BLOCK_ROWS)
    weight, outputs = baseline.weight[chosen], effect_outputs(baseline.sample.targets)
    predicted = _on_scale(scale, outputs, np.ones(1), baseline.without_offset[chosen])
    variances = _known_mean((predicted - _known_mean(predicted, weight)) ** 2, weight)
    # Several targets may be in other units, and each counts alike.
    spreads = np.sqrt(variances).clip(min=1e-150) if len(baseline.sample.targets) > 1 else np.ones(1)
    on_scale = partial(_on_scale, scale, outputs, spreads)
    with hosted(problem.folds, problem.workers) as (predictors, workers):
        squares = partial(_squares, predictors, units, conditional, on_scale)
        by_row = np.concatenate(workers.all_of(squares, parts, "pairs"), axis=2)
    # For the product of two independent features, the mean square is four times the product's variance.
    variance = (variances / spreads**2).sum()
    return (_known_mean(by_row.transpose(2, 0, 1), weight) / (4 * variance or 1)).round(9)


def _known_mean(values: Floats, weight: Floats) -> Floats:
    """Average over the first axis, without the NaNs."""
    is_known = ~np.isnan(values)
    return np.tensordot(weight, np.where(is_known, values, 0), 1) / np.tensordot(weight, is_known, 1).clip(min=1e-300)


def _on_scale(scale: Scale, outputs: Sequence[int], spreads: Floats, predictions: Floats) -> Floats:
    """A prediction at the end of its range has no place on the scale, and becomes NaN."""
    values = predictions[..., outputs]
    if scale != "prediction":
        values = np.log(np.where(values > (MIN_PROBABILITY if scale == "logit" else 0), values, np.nan))
    if scale == "log hazard":
        values = np.log(np.where(values < 0, -values, np.nan))
    return (values - values.mean(axis=-1, keepdims=True) if scale == "logit" else values) / spreads


def _squares(
    predictors: Sequence[Predictor],
    units: Sequence[Unit],
    conditional: Sequence[ConditionalDonors],
    on_scale: Callable[[Floats], Floats],
    part: tuple[int, Ints],
) -> Floats:
    """Return units by units by rows: the mean square of what exchanging both does beyond exchanging each."""
    fold, rows = part
    predictor = predictors[fold]
    donors, _ = conditional_donors(units, conditional, [rows] * len(units))
    before = on_scale(predictor.predict(rows))[:, None]
    alone = [on_scale(replaced) - before for replaced in predictor.predict_replaced(rows, donors)]
    squares = np.zeros((len(units), len(units), len(rows)))
    for pairs in _rounds(len(units)):
        together = donors._replace(tables=[donors.tables[one] | donors.tables[other] for one, other in pairs])
        for (one, other), replaced in zip(pairs, predictor.predict_replaced(rows, together), strict=True):
            beyond = on_scale(replaced) - before - alone[one] - alone[other]
            squares[one, other] = (beyond**2).sum(axis=2).mean(axis=1)
    return squares


def _rounds(n_units: int) -> Iterator[list[tuple[int, int]]]:
    """Yield all pairs, in rounds in which no unit comes twice. A predictor exchanges each column for one unit only."""
    for total in range(n_units):
        if pairs := [pair for pair in combinations(range(n_units), 2) if sum(pair) % n_units == total]:
            yield pairs
