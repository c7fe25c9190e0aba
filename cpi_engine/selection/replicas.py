"""The whole elimination again within each fold, scored on rows that had no say in it.

The rows that choose a path make it look far too good. So these *replicas* decide where to stop, and what that costs.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from cpi_engine.arrays import Floats
from cpi_engine.data import Split
from cpi_engine.engine import predict_baseline
from cpi_engine.errors import CPIError
from cpi_engine.inference import Baseline, Difference, loss_difference
from cpi_engine.measures.counted_rows import splits_within
from cpi_engine.selection.elimination import Elimination, Step
from cpi_engine.selection.trials import Task, Trial

N_INNER_FOLDS, MIN_FOLDS, MAX_FOLDS = 3, 2, 5
# More folds would hardly narrow the bound once this many rows are scored.
ENOUGH_ROWS = 10_000
# A set is within the tolerance if its cost still is with this many standard errors on top. It is empirical.
MARGIN = 0.25
CONFIDENCE = 0.95


class Replica(NamedTuple):
    """Holds one fold's `steps`, their `predictions` for its test rows, and the rise in loss that is `allowed`."""

    fold: int
    steps: list[Step]
    predictions: list[Floats]
    allowed: float

    def predicted_with(self, n_columns: int) -> Floats | None:
        """Return the predictions of the first step with no more columns than that, if it went so far."""
        pairs = zip(self.steps, self.predictions, strict=True)
        return next((predicted for step, predicted in pairs if step.n_columns <= n_columns), None)


def replicated_folds(splits: Sequence[Split]) -> list[int]:
    spread = np.unique(np.linspace(0, len(splits) - 1, MAX_FOLDS).round().astype(int))
    scored_before = np.cumsum([0, *(len(splits[fold].test) for fold in spread)])[:-1]
    return spread[(scored_before < ENOUGH_ROWS) | (np.arange(len(spread)) < MIN_FOLDS)].tolist()


def replicas_of(
    task: Task, full: Trial, keep: Collection[str], tolerance: float, advance: Callable[[int], Any]
) -> list[Replica]:
    """Leave out a fold whose rows are too few to be parted again."""
    splits, replicas = full.prepared.splits, []
    for fold in replicated_folds(splits):
        rows = np.sort(splits[fold].train)
        inner = None if isinstance(task.options.cv, Integral) else splits_within(rows, splits)[:MAX_FOLDS]
        inside, outside = task.on_rows(rows, inner or N_INNER_FOLDS), task.with_cv([splits[fold]])
        steps, predictions = [], []
        with suppress(CPIError):  # such as a class that an inner fold lacks
            elimination = Elimination(inside, inside.tried_with(task.units), keep, tolerance)
            for step in elimination.steps():
                steps.append(step)
                scored = (
                    outside.tried_with(step.units).prepared.problem.folds[0]
                    if step.dropped
                    else full.prepared.problem.folds[fold]
                )
                predictions.append(scored.predictor.predict(scored.rows))
                advance(len(step.dropped))
                if elimination.is_far_past(step):
                    break
            replicas.append(Replica(fold, steps, predictions, elimination.allowed))
        advance(len(steps[-1].units if steps else task.units))
    return replicas


def choice(steps: Sequence[Step], allowed: float, full: Trial, replicas: Sequence[Replica]) -> int:
    """Return the position of the last step within the tolerance, on its own rows and in the replicas of its size.

    If nothing is `allowed` because the full model has no advantage, that is the best step.
    """
    reference = _reference(full, replicas)
    # An error that is NaN, as that of a metric on a rare class, counts as 0.
    bounds = [
        max(rise.estimate + MARGIN * max(0.0, rise.error) for rise in _rises_of(step, reference, replicas))
        for step in steps
    ]
    has_advantage = full.baseline.constant_loss > full.baseline.mean_loss
    limit = allowed if has_advantage else min(bounds)
    return max(position for position, bound in enumerate(bounds) if bound <= limit)


def rise_on_new_rows(chosen: Step, full: Trial, replicas: Sequence[Replica]) -> tuple[float, float]:
    """Return the rise in loss that choosing brings, and its upper bound. Both are NaN if there is no replica.

    Each replica stops where the others say, so that its own test rows decide nothing. They may all have kept more than
    was `chosen`, so the bound also covers all that is known of that very step.
    """
    if not chosen.dropped:
        return 0.0, 0.0
    if (reference := _reference(full, replicas)) is None:
        return np.nan, np.nan
    predictions = []
    for replica in replicas:
        others = [other for other in replicas if other is not replica]
        predictions.append(replica.predictions[choice(replica.steps, replica.allowed, full, others)])
    rise = _rise(reference, predictions)
    bounds = [each.quantile(CONFIDENCE) for each in (rise, *_rises_of(chosen, reference, replicas))]
    return rise.estimate, float(np.max([bound for bound in bounds if bound != np.inf]))


def _rises_of(step: Step, reference: Baseline | None, replicas: Sequence[Replica]) -> list[Difference]:
    """Return a step's rise in loss twice: on the rows that chose it, and in the replicas at its number of columns."""
    if reference is None or not step.dropped:
        return [step.rise]
    return [step.rise, _rise(reference, [replica.predicted_with(step.n_columns) for replica in replicas])]


def _reference(full: Trial, replicas: Sequence[Replica]) -> Baseline | None:
    """Score the full model on the replicas' test rows, or return None if these are too few."""
    problem = full.prepared.problem
    with suppress(CPIError):
        if replicas:
            return predict_baseline(replace(problem, folds=tuple(problem.folds[replica.fold] for replica in replicas)))
    return None


def _rise(reference: Baseline, by_replica: Sequence[Floats | None]) -> Difference:
    known = [predictions for predictions in by_replica if predictions is not None]
    if len(known) < len(by_replica):  # some replica was far past the tolerance before it got so far
        return Difference(np.inf, 0.0, reference.n_independent)
    return loss_difference(reference.with_predictions(np.concatenate(known)), reference)
