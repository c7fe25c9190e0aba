"""What the user must be told about an explanation."""

from collections.abc import Iterator, Sequence

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import RowStructure, Sample
from cpi_engine.engine.cautions import other_scale, unscored_classes
from cpi_engine.engine.whole_model.loop import ModelLoop
from cpi_engine.engine.whole_model.through_predict import ThroughPredict
from cpi_engine.engine.whole_model.through_trees import ThroughTrees
from cpi_engine.results import variance_over_rows
from cpi_engine.score_models import MOST_COLUMNS, MOST_INDICATORS
from cpi_engine.text import listing
from cpi_engine.verify import signs_of_dependent_rows

FEWEST_ROWS, FEWEST_CLUSTERS, FEWEST_BLOCKS = 50, 20, 10
UNVARYING = "each has one value in these rows, so nothing can be exchanged, and `unused` says nothing of the model."
NO_VERDICT = "There are no verdicts: the gain test compares squared errors, which censored times do not have."


def model_notes(loop: ModelLoop) -> Iterator[str]:
    sample, n_predictors = loop.study.sample, len(loop.models.design.features)
    if sample.is_survival:
        yield NO_VERDICT
    if n_unscored := np.count_nonzero(loop.baseline.n_cases == 0):
        yield f"{n_unscored} of {sample.n_rows} rows were not scored, since they were always among the training rows."
    if (constant := constant_units(loop)) and isinstance(loop.folds[0].predictor, ThroughPredict):
        yield f"The model may read {listing(constant)}, but {UNVARYING}"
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
    yield from _too_few(baseline.row_weight, structure)
    if not structure.groupings:
        yield from signs_of_dependent_rows(sample, sample.names)
    if (constant := constant_units(loop)) and all(isinstance(fold.predictor, ThroughTrees) for fold in loop.folds):
        yield f"The trees split on {listing(constant)}, but {UNVARYING}"


def constant_units(loop: ModelLoop) -> list[str]:
    """Those that the model may read, and that do not vary in held-out rows as they may have in training."""
    sample = loop.study.sample
    units = [unit for unit in loop.study.units if sample.held_out and loop.folds[0].predictor.reads(unit)]
    return [unit.name for unit in units if all(len(sample.columns.distinct(each)[1]) == 1 for each in unit.features)]


def _too_few(weight: Floats, structure: RowStructure) -> Iterator[str]:
    kinds: list[tuple[str, Sequence[Ints], int]] = [("rows", [], FEWEST_ROWS)]
    if structure.clusters is not None:
        kinds.append(("clusters", structure.groupings[:1], FEWEST_CLUSTERS))
    if structure.times is not None:
        kinds.append(("blocks of time", structure.groupings[-1:], FEWEST_BLOCKS))
    for name, sets, fewest in kinds:
        if (count := variance_over_rows([], weight, True, sets)[1]) < fewest - 0.5:
            yield (
                f"The data counts as only {count:.0f} {name} of equal weight. With fewer than {fewest}, the intervals "
                "and verdicts are rough."
            )


def _y_among_features(sample: Sample) -> Iterator[str]:
    if sample.n_rows < FEWEST_ROWS or sample.is_survival:
        return
    for index, name in enumerate(sample.names[:MOST_COLUMNS]):
        if any(np.array_equal(sample.columns.dense(index), y) for y in sample.y):
            yield f"X's column {name!r} is y itself, so no other feature can add anything to it. Leave it out of X."
