"""Accumulated local effects (Apley & Zhu 2020).

A row is moved only to the values next to its own, so the model is never asked about rows that cannot occur.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Sample, Target, Unit
from cpi_engine.engine.whole_model.baseline import some_predictions
from cpi_engine.engine.whole_model.predictor import Donors, Predictor, hosted
from cpi_engine.engine.whole_model.problem import Problem
from cpi_engine.inference import Baseline
from cpi_engine.score_models import Design, level_summaries

N_BINS, MAX_SHOWN_LEVELS = 20, 40
# Curves are drawn from this many random rows, and are computed this many rows and curves at a time.
MAX_ROWS, BLOCK_ROWS, MAX_CURVES = 3000, 1536, 128


class Effects(NamedTuple):
    """Has, for each point of the curve, a row that `holds` its value, the `effects` by output, and a count of rows."""

    holds: Ints
    effects: Floats
    n_rows: Ints


class Points:
    """Holds a feature's quantiles, or its levels with the most alike next to each other.

    `point` is each row's own or next higher point, or -1 if it has none: a missing number, or a rare level.
    """

    def __init__(self, design: Design, sample: Sample, feature: int) -> None:
        kind, counts = sample.columns.distinct(feature)
        self.is_nominal = design.is_nominal(feature)
        self.missing = np.isnan(sample.columns.dense(feature))
        first = np.full(len(counts), len(kind))
        np.minimum.at(first, kind[design.rows], np.arange(len(kind)))
        holder = design.rows[first]
        n_known = len(counts) - int(self.missing.any())
        if self.is_nominal:
            kinds = np.argsort(-counts, kind="stable")[:MAX_SHOWN_LEVELS]
            likeness = level_summaries(design, feature, [feature])[:1]
            if len(likeness):
                kinds = kinds[np.argsort((np.bincount(kind[design.rows], likeness[0]) / counts)[kinds], kind="stable")]
            by_kind = np.full(len(counts), -1)
            by_kind[kinds] = np.arange(len(kinds))
        else:
            ends = counts[:n_known].cumsum()
            quantiles = np.searchsorted(ends, np.linspace(1, ends.max(initial=1), N_BINS + 1).round())
            kinds = np.arange(max(n_known, 1)) if n_known <= N_BINS + 1 else np.unique(quantiles)
            by_kind = np.where(np.arange(len(counts)) < n_known, np.searchsorted(kinds, np.arange(len(counts))), -1)
        self.holds = holder[kinds].astype(np.uint32)
        self.point = by_kind.astype(np.int8)[kind]
        # How far below its point the average row of each bin lies, as a share of the bin.
        self.shortfall = np.zeros(len(kinds))
        if not self.is_nominal and n_known > len(kinds):
            values, known = sample.columns.dense(feature), self.point >= 0
            means = np.bincount(self.point[known], values[known]) / np.bincount(self.point[known])
            with np.errstate(invalid="ignore"):  # an end may be infinite
                self.shortfall[1:] = np.nan_to_num(
                    (values[self.holds] - means)[1:] / np.diff(values[self.holds]), nan=0.5
                )
        self.middle = int(np.median(self.point[self.point >= 0])) if self.point.max() >= 0 else 0

    def donors(self, rows: Ints) -> Ints:
        """Give each row the ends of its bin, or the levels on either side. A row without a point gets the middle."""
        point = self.point[rows, None].astype(int)
        ends = point + np.array([-1, 1]) if self.is_nominal else np.maximum(point, 1) + np.array([-1, 0])
        return self.holds[np.where(point < 0, self.middle, ends.clip(0, len(self.holds) - 1))]

    def accumulate(self, rows: Ints, before: Floats, moved: Floats, weight: Floats) -> Effects:
        """Add up the mean changes between neighbouring points. `moved` is rows by two donors by outputs."""
        point = self.point[rows].astype(int)
        n_points = len(self.holds)
        if self.is_nominal:
            step = np.append(point, np.where(point < 0, -1, point + 1))
            rises = np.vstack([before - moved[:, 0], moved[:, 1] - before])
        else:
            step = np.where(point < 0, -1, np.maximum(point, 1))
            rises = moved[:, 1] - moved[:, 0]
        shares = (step == np.arange(1, n_points)[:, None]) * np.resize(weight, len(step))
        steps = shares @ rises / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
        effects = np.vstack([np.zeros(before.shape[1]), steps.cumsum(axis=0)])
        holds = self.holds
        n_rows = np.bincount(self.point[self.point >= 0], minlength=n_points)
        typical = effects - self.shortfall[:, None] * np.diff(effects, axis=0, prepend=0)
        if not self.is_nominal and self.point.max() >= 0 and weight[lacking := self.missing[rows]].any():
            extra = effects[self.middle] + np.average((before - moved[:, 0])[lacking], axis=0, weights=weight[lacking])
            effects = np.vstack([effects, extra])
            typical = np.vstack([typical, extra])
            holds = np.append(holds, self.missing.argmax())
            n_rows = np.append(n_rows, self.missing.sum())
        return Effects(holds, effects - n_rows @ typical / max(n_rows.sum(), 1), n_rows)


def local_effects(problem: Problem, baseline: Baseline, design: Design, features: Sequence[int]) -> dict[int, Effects]:
    """Compute the accumulated local effects of each of these features that the model uses."""
    read = [feature for feature in features if problem.reads(Unit("", (feature,)))]
    size = max(MAX_CURVES // baseline.predictions.shape[1], 1)
    effects: dict[int, Effects] = {}
    for start in range(0, len(read), size):
        effects |= _effects_of_batch(problem, baseline, design, read[start : start + size])
    return effects


def effects_by_levels(
    problem: Problem, baseline: Baseline, design: Design, feature: int, levels: Ints
) -> list[Effects]:
    """Compute a feature's effects within each of the rows' `levels`. A point that a level has no rows for is NaN."""
    points = Points(design, baseline.sample, feature)
    rows, before, (moved,), weight = _moves(problem, baseline, {feature: points})
    by_level = []
    for level in range(levels.max() + 1):
        effects = points.accumulate(rows, before, moved, weight * (levels[rows] == level)).effects[: len(points.holds)]
        counts = np.bincount(points.point[(levels == level) & (points.point >= 0)], minlength=len(effects))
        is_known = counts + (0 if points.is_nominal else np.append(counts[1:], 0)) > 0
        effects = effects - counts @ effects / max(counts.sum(), 1)
        by_level.append(Effects(points.holds, np.where(is_known[:, None], effects, np.nan), counts))
    return by_level


def _effects_of_batch(
    problem: Problem, baseline: Baseline, design: Design, features: Sequence[int]
) -> dict[int, Effects]:
    all_points = problem.workers.all_of(partial(Points, design, baseline.sample), features, "quantiles")
    points = dict(zip(features, all_points, strict=True))
    rows, before, moved, weight = _moves(problem, baseline, points)
    return {feature: points[feature].accumulate(rows, before, moved[at], weight) for at, feature in enumerate(features)}


def _moves(problem: Problem, baseline: Baseline, points: dict[int, Points]) -> tuple[Ints, Floats, Floats, Floats]:
    """Return some rows, their predictions, those at each feature's neighbouring points, and their weights."""
    chosen, parts = some_predictions(problem.folds, problem.structure.shuffled, MAX_ROWS, BLOCK_ROWS)
    outputs = effect_outputs(baseline.sample.targets)
    with hosted(problem.folds, problem.workers) as (predictors, workers):
        together = [predictors[fold].units_per_call(2 * len(rows)) for fold, rows in parts]
        tasks = workers.share_out(parts, len(points), together)
        by_task = workers.all_of(partial(_at_points, predictors, points, outputs), tasks, "effects")
    firsts = [index for index, (_, some) in enumerate(tasks) if some.start == 0]
    moved = np.hstack([np.vstack(by_task[first:end]) for first, end in pairwise([*firsts, len(tasks)])])
    rows = baseline.rows[chosen]
    return rows, baseline.without_offset[chosen][:, outputs], moved, 1 / baseline.n_predictions[rows]


def _at_points(
    predictors: Sequence[Predictor], points: dict[int, Points], outputs: list[int], task: tuple[tuple[int, Ints], slice]
) -> Floats:
    """Predict some rows of a fold at some features' neighbouring points: features by rows by two by outputs."""
    (fold, rows), some = task
    features = list(points)[some]
    tables = [{feature: table} for table, feature in enumerate(features)]
    donors = Donors(np.array([points[feature].donors(rows) for feature in features]), tables)
    return np.array([replaced[..., outputs] for replaced in predictors[fold].predict_replaced(rows, donors)])


def effect_outputs(targets: Sequence[Target]) -> list[int]:
    """List the outputs that get a curve. For survival, that is only the chance at the middle time."""
    n_outputs = sum(target.n_outputs for target in targets)
    return [n_outputs // 2] if targets[0].times else list(range(n_outputs))
