"""The whole elimination again within each fold, scored on rows that had no say in it.

The rows that choose a path make it look far too good. So these *replicas* decide where to stop, and what that costs.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Integral

import numpy as np

from cpi_engine.arrays import Floats
from cpi_engine.data import Split
from cpi_engine.engine import predict_baseline
from cpi_engine.errors import CPIError
from cpi_engine.inference import Baseline, Difference, loss_difference
from cpi_engine.measures.counted_rows import splits_within
from cpi_engine.selection.elimination import Advance, Elimination, Step
from cpi_engine.selection.trials import Task, Trial, columns_of

N_INNER_FOLDS, MIN_FOLDS, MAX_FOLDS = 3, 2, 5
# More folds would hardly narrow the bound once this many rows are scored.
ENOUGH_ROWS = 10_000
# A set is within the tolerance if its cost still is with this many standard errors on top. It is empirical.
MARGIN = 0.25
CONFIDENCE = 0.95


class Replica:
    """Eliminates within one fold's training rows. A step is taken, and scored on the test rows, once asked for."""

    def __init__(
        self, task: Task, full: Trial, fold: int, keep: Collection[str], tolerance: float, advance: Advance
    ) -> None:
        splits = full.prepared.splits
        rows = np.sort(splits[fold].train)
        inner = None if isinstance(task.options.cv, Integral) else splits_within(rows, splits)[:MAX_FOLDS]
        inside = task.on_rows(rows, inner or N_INNER_FOLDS)
        self._outside = replace(task.with_cv([splits[fold]]), trusts_trees=False)  # the cost rests on these copies
        self.scored = full.prepared.problem.folds[fold]
        self.elimination = Elimination(inside, inside.tried_with(task.units), keep, tolerance, advance)
        self._predictions = {len(columns_of(task.units)): self.scored.predictor.predict(self.scored.rows)}

    def __iter__(self) -> Iterator[Step]:
        with suppress(CPIError):  # on these rows, the model may refuse so few columns
            for step in self.elimination:
                yield step
                if self.elimination.is_far_past(step.rise):
                    break

    def predicted_with(self, n_columns: int) -> Floats | None:
        """Return the predictions of the first step with no more columns than that, if it goes so far."""
        step = next((step for step in self if step.n_columns <= n_columns), None)
        if step is not None and step.n_columns not in self._predictions:
            with suppress(CPIError):
                scored = self._outside.tried_with(step.units).prepared.problem.folds[0]
                self._predictions[step.n_columns] = scored.predictor.predict(scored.rows)
        return None if step is None else self._predictions.get(step.n_columns)


def replicated_folds(splits: Sequence[Split]) -> list[int]:
    spread = np.unique(np.linspace(0, len(splits) - 1, MAX_FOLDS).round().astype(int))
    scored_before = np.cumsum([0, *(len(splits[fold].test) for fold in spread)])[:-1]
    return spread[(scored_before < ENOUGH_ROWS) | (np.arange(len(spread)) < MIN_FOLDS)].tolist()


def replicas_of(task: Task, full: Trial, keep: Collection[str], tolerance: float, advance: Advance) -> list[Replica]:
    """Leave out a fold whose rows are too few to be parted again."""
    replicas = []
    for fold in replicated_folds(full.prepared.splits):
        with suppress(CPIError):  # such as a class that an inner fold lacks
            replicas.append(Replica(task, full, fold, keep, tolerance, advance))
    return replicas


def choice(path: Iterable[Step], elimination: Elimination, full: Trial, replicas: Sequence[Replica]) -> Step:
    """Return the path's last step within the tolerance, on its own rows and in the replicas of its size.

    If nothing is allowed because the full model has no advantage, that is the best step.
    """
    reference = _reference(full, replicas)
    steps, bounds = [], []
    for step in path:
        rises = _rises_of(step, reference, replicas)
        steps.append(step)
        # An error that is NaN, as that of a metric on a rare class, counts as 0.
        bounds.append(max(rise.estimate + MARGIN * max(0.0, rise.error) for rise in rises))
        if any(map(elimination.is_far_past, rises)):
            break
    has_advantage = full.baseline.constant_loss > full.baseline.mean_loss
    limit = elimination.allowed if has_advantage else min(bounds)
    return [step for step, bound in zip(steps, bounds, strict=True) if bound <= limit][-1]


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
        predictions.append(replica.predicted_with(choice(replica, replica.elimination, full, others).n_columns))
    rise = _rise(reference, predictions)
    if np.isinf(rise.estimate):  # some replica's choice could not be fitted
        return np.nan, np.nan
    bounds = [each.quantile(CONFIDENCE) for each in (rise, *_rises_of(chosen, reference, replicas))]
    return rise.estimate, float(np.max([bound for bound in bounds if bound != np.inf]))


def _rises_of(step: Step, reference: Baseline | None, replicas: Sequence[Replica]) -> list[Difference]:
    """Return a step's rise in loss twice: on the rows that chose it, and in the replicas at its number of columns."""
    if reference is None or not step.dropped:
        return [step.rise]
    return [step.rise, _rise(reference, [replica.predicted_with(step.n_columns) for replica in replicas])]


def _reference(full: Trial, replicas: Sequence[Replica]) -> Baseline | None:
    """Score the full model on the replicas' test rows, or return None if these are too few."""
    with suppress(CPIError):
        if replicas:
            return predict_baseline(replace(full.prepared.problem, folds=tuple(replica.scored for replica in replicas)))
    return None


def _rise(reference: Baseline, by_replica: Sequence[Floats | None]) -> Difference:
    known = [predictions for predictions in by_replica if predictions is not None]
    if len(known) < len(by_replica):  # some replica was far past the tolerance before it got so far
        return Difference(np.inf, 0.0, reference.n_independent)
    return loss_difference(reference.with_predictions(np.concatenate(known)), reference)
