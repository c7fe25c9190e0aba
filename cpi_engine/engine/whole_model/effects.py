"""Accumulated local effects (Apley & Zhu 2020).

A row is moved only to the values next to its own, so the model is never asked about rows that cannot occur.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Sample, Target
from cpi_engine.engine.whole_model.baseline import Baseline
from cpi_engine.engine.whole_model.predictor import Donors, Predictor, ScoredRows, hosted
from cpi_engine.parallel.workers import Workers
from cpi_engine.score_models import Design, level_summaries

N_BINS, MOST_SHOWN_LEVELS = 20, 40
MOST_CASES, BLOCK_CASES = 3000, 1536


class Effects(NamedTuple):
    """By point of the curve: a row that `holds` the value, the `effects` by output, and how many rows are there."""

    holds: Ints
    effects: Floats
    n_rows: Ints


class Points:
    """A feature's quantiles, or its levels with the most alike next to each other.

    `point` is each row's own or next higher point, or -1 if it has none: a missing number, or a rare level.
    """

    def __init__(self, design: Design, sample: Sample, feature: int) -> None:
        kind, counts = sample.columns.distinct(feature)
        self.is_nominal, self.missing = design.is_nominal(feature), np.isnan(sample.columns.dense(feature))
        first = np.full(len(counts), len(kind))
        np.minimum.at(first, kind[design.rows], np.arange(len(kind)))
        holder = design.rows[first]
        n_known = len(counts) - int(self.missing.any())
        if self.is_nominal:
            kinds = np.argsort(-counts, kind="stable")[:MOST_SHOWN_LEVELS]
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
        self.holds, self.point = holder[kinds].astype(np.uint32), by_kind.astype(np.int8)[kind]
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
        """Rows by two: the ends of a number's bin, or the levels on either side. Other rows get the middle point."""
        point = self.point[rows, None].astype(int)
        ends = point + np.array([-1, 1]) if self.is_nominal else np.maximum(point, 1) + np.array([-1, 0])
        return self.holds[np.where(point < 0, self.middle, ends.clip(0, len(self.holds) - 1))]

    def accumulate(self, rows: Ints, own: Floats, moved: Floats, weight: Floats) -> Effects:
        """`moved` is cases by two by outputs."""
        point, n_points = self.point[rows].astype(int), len(self.holds)
        if self.is_nominal:
            step, rises = (
                np.append(point, np.where(point < 0, -1, point + 1)),
                np.vstack([own - moved[:, 0], moved[:, 1] - own]),
            )
        else:
            step, rises = np.where(point < 0, -1, np.maximum(point, 1)), moved[:, 1] - moved[:, 0]
        shares = (step == np.arange(1, n_points)[:, None]) * np.resize(weight, len(step))
        steps = shares @ rises / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
        effects = np.vstack([np.zeros(own.shape[1]), steps.cumsum(axis=0)])
        holds, n_rows = self.holds, np.bincount(self.point[self.point >= 0], minlength=n_points)
        typical = effects - self.shortfall[:, None] * np.diff(effects, axis=0, prepend=0)
        if not self.is_nominal and self.point.max() >= 0 and weight[lacking := self.missing[rows]].any():
            extra = effects[self.middle] + np.average((own - moved[:, 0])[lacking], axis=0, weights=weight[lacking])
            effects, typical = np.vstack([effects, extra]), np.vstack([typical, extra])
            holds, n_rows = np.append(holds, self.missing.argmax()), np.append(n_rows, self.missing.sum())
        return Effects(holds, effects - n_rows @ typical / max(n_rows.sum(), 1), n_rows)


def local_effects(
    sample: Sample, design: Design, baseline: Baseline, folds: Sequence[ScoredRows], workers: Workers,
    features: Sequence[int],
) -> list[Effects]:  # fmt: skip
    """On a random few of the cases. For survival, only the chance at the middle time is followed."""
    points = list(workers.map(partial(Points, design, sample), features, "quantiles"))
    chosen = np.isin(baseline.rows, design.rows[baseline.n_cases[design.rows] > 0][:MOST_CASES])
    outputs, blocks = effect_outputs(sample.targets), baseline.blocks(len(chosen) // chosen.sum() * BLOCK_CASES)
    parts = [(fold, baseline.rows[cases][chosen[cases]]) for fold, cases in blocks if chosen[cases].any()]
    with hosted(folds, workers) as (predictors, calling):
        moving = partial(_at_points, predictors, dict(zip(features, points, strict=True)), outputs)
        moved = np.concatenate(list(calling.map(moving, parts, "effects")), axis=1)
    rows, own = baseline.rows[chosen], baseline.predictions[chosen][:, outputs]
    return [
        each.accumulate(rows, own, part, 1 / baseline.n_cases[rows]) for each, part in zip(points, moved, strict=True)
    ]


def _at_points(
    predictors: Sequence[Predictor], points: dict[int, Points], outputs: list[int], part: tuple[int, Ints]
) -> Floats:
    """Features by cases by two by outputs."""
    fold, rows = part
    tables = [{feature: table} for table, feature in enumerate(points)]
    donors = Donors(np.array([each.donors(rows) for each in points.values()]), tables)
    return np.array([each[..., outputs] for each in predictors[fold].predict_replaced(rows, donors)])


def effect_outputs(targets: Sequence[Target]) -> list[int]:
    n_outputs = sum(target.n_outputs for target in targets)
    return [n_outputs // 2] if targets[0].times else list(range(n_outputs))
