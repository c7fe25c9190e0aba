"""How well a model's inputs predict a protected column, and which of them do."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cpi_engine import tuning
from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import (
    Levels,
    RowStructure,
    Sample,
    Target,
    described_sample,
    own_table,
    row_structure,
    rows_of,
    without_far_values,
)
from cpi_engine.inference import Interval, Means, auc_interval, r_squared_interval
from cpi_engine.keywords import Options
from cpi_engine.measures.predictors import stand_in_y
from cpi_engine.models import Model
from cpi_engine.results import is_predicted
from cpi_engine.score_models import Design, OtherFeatures, ScoreModels, best_few, best_predictors

MIN_PREDICTED_ROWS = 10


class GivenAway(NamedTuple):
    """Holds a line of `Proxies.predictability`, and the `features` behind it, each with the value that it reaches."""

    line: dict[str, Any]
    features: dict[int, float]


def given_away(
    model: Model, sample: Sample, structure: RowStructure, features: Sequence[int], levels: Levels, options: Options
) -> GivenAway:
    """Predict the column from these features out of fold, in the rows that have it.

    Of several levels, the one that is told best from the rest counts, so that a small one cannot hide among the others.
    """
    measure = "AUC" if levels.numbers is None else "R²"
    rows = np.flatnonzero(levels.is_known if levels.numbers is None else np.isfinite(levels.numbers))
    targets = _targets(levels, rows)
    n_sets = min([len(rows), *(len(np.unique(sets[rows])) for sets in structure.groupings)])
    if not targets or len(rows) < 2 * MIN_PREDICTED_ROWS or n_sets < tuning.N_FOLDS:
        return GivenAway(_line(measure, (np.nan,) * 3, None), {})
    if len(rows) < sample.n_rows:
        sample = _of_rows(model, sample, rows)
        labels = (None if each is None else each[rows] for each in (structure.clusters, structure.times))
        structure = row_structure(sample, options.seed, *labels)
    design = Design(sample, structure, np.array(features or [0]))
    models = ScoreModels(design)
    means = Means(sample.weight[design.rows], design.groupings, float(options.alpha) / len(targets))

    def predicted(label: Any, used: Sequence[int]) -> tuple[Interval, Any]:
        target = targets[label][design.rows]
        found = OtherFeatures(models, np.setdiff1d(design.features, used).tolist()).predict(target - target.mean())
        interval = auc_interval if measure == "AUC" else r_squared_interval
        return interval(means, target, found.values + target.mean()), found

    by_label = {label: predicted(label, features) for label in targets}
    best = max(by_label, key=lambda label: by_label[label][0][0])
    line = _line(measure, np.max([interval for interval, _ in by_label.values()], axis=0), best)
    if not is_predicted(line):
        return GivenAway(line, {})
    target = targets[best][design.rows]
    ranked = best_predictors(design, target - target.mean(), by_label[best][1])
    reached = [predicted(best, ranked[:n_used])[0][0] for n_used in range(1, len(ranked) + 1)]
    return GivenAway(line, dict(best_few(list(zip(ranked, reached, strict=True)), line["value"])))


def _targets(levels: Levels, rows: Ints) -> dict[Any, Floats]:
    """Return what to predict in these rows: a number's own values, or by label whether a row has that level."""
    if levels.numbers is not None:
        values = without_far_values(levels.numbers[rows])
        return {None: (values - values.mean()) / (values.std() or 1)}
    counts = np.bincount(levels.codes[rows], minlength=1)
    codes = np.flatnonzero((counts >= MIN_PREDICTED_ROWS) & (counts <= len(rows) - MIN_PREDICTED_ROWS))
    if np.count_nonzero(counts) == len(codes) == 2:
        codes = codes[[counts[codes].argmin()]]
    return {levels.labels[code]: 1.0 * (levels.codes[rows] == code) for code in codes}


def _of_rows(model: Model, sample: Sample, rows: Ints) -> Sample:
    y = stand_in_y([Target()], len(rows))
    return described_sample(
        rows_of(own_table(model.table), rows), model.names, [Target()], y, sample.weight[rows], True, model.inputs
    )


def _line(measure: str, interval: Sequence[float], level: Any) -> dict[str, Any]:
    return {"measure": measure, **dict(zip(("value", "ci_low", "ci_high"), interval, strict=True)), "level": level}
