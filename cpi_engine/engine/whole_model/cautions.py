"""What the user must be told about an explanation."""

from collections.abc import Iterator

import numpy as np

from cpi_engine.data import Sample
from cpi_engine.engine.cautions import other_scale, unscored_classes
from cpi_engine.engine.whole_model.loop import ModelLoop
from cpi_engine.results import variance_over_rows
from cpi_engine.score_models import MOST_COLUMNS, MOST_INDICATORS
from cpi_engine.verify import signs_of_dependent_rows

FEWEST_CLUSTERS = 20
FEWEST_ROWS = 50
NO_VERDICT = "There are no verdicts: the gain test compares squared errors, which censored times do not have."


def model_notes(loop: ModelLoop) -> Iterator[str]:
    sample, n_predictors = loop.study.sample, len(loop.models.design.features)
    if sample.is_survival:
        yield NO_VERDICT
    if n_unscored := np.count_nonzero(loop.baseline.n_cases == 0):
        yield f"{n_unscored} of {sample.n_rows} rows were not scored, since they were always among the training rows."
    design = loop.models.design
    for feature, levels in design.levels.items():
        if design.is_nominal(feature) and (n_levels := int(levels.max()) + 1) > max(sample.n_rows / 5, MOST_INDICATORS):
            yield (
                f"{sample.names[feature]!r} has {n_levels} levels, with too few rows each to learn much of them. A "
                "feature that only sums up the level can therefore be needed."
            )
    if n_predictors < len(sample.features):
        yield f"Features were conditioned on only the {n_predictors} that go most with the prediction."


def model_cautions(loop: ModelLoop, model_loss: float, constant_loss: float) -> Iterator[str]:
    sample, baseline, structure = loop.study.sample, loop.baseline, loop.structure
    if model_loss >= constant_loss:
        yield (
            f"By {loop.study.loss.name} the model predicts no better than a constant, so its importances mean little. "
            "Is it a model of this y, with the classes in this order?"
        )
    if sample.held_out and sample.targets[0].task == "regression":
        yield from other_scale(sample.y[0], baseline.predictions[:, 0])
    yield from unscored_classes(sample, baseline.n_cases > 0)
    yield from _y_among_features(sample)
    n_independent = variance_over_rows([], baseline.row_weight, True, structure.groupings[:1])[1]
    if structure.clusters is not None and n_independent < FEWEST_CLUSTERS - 0.5:
        yield (
            f"The rows count as only {n_independent:.0f} clusters of equal weight. With fewer than {FEWEST_CLUSTERS}, "
            "the intervals and verdicts are rough."
        )
    if not structure.groupings:
        if n_independent < FEWEST_ROWS - 0.5:
            yield (
                f"Only {n_independent:.0f} rows count. With fewer than {FEWEST_ROWS}, the intervals and verdicts are "
                "rough."
            )
        yield from signs_of_dependent_rows(sample, sample.names)


def _y_among_features(sample: Sample) -> Iterator[str]:
    if sample.n_rows < FEWEST_ROWS or sample.is_survival:
        return
    for index, name in enumerate(sample.names[:MOST_COLUMNS]):
        if any(np.array_equal(sample.columns.dense(index), y) for y in sample.y):
            yield f"X's column {name!r} is y itself, so no other feature can add anything to it. Leave it out of X."
