"""What the user must be told about an explanation."""

from collections.abc import Iterator

import numpy as np

from cpi_engine import tuning
from cpi_engine.data import Sample, is_plain_number
from cpi_engine.engine.cautions import other_scale, unscored_classes
from cpi_engine.engine.whole_model.problem import Problem
from cpi_engine.engine.whole_model.through_predict import ThroughPredict
from cpi_engine.engine.whole_model.through_trees import ThroughTrees
from cpi_engine.inference import Baseline, variance_over_rows
from cpi_engine.notes import Note, warning
from cpi_engine.score_models import Design
from cpi_engine.text import listing

MIN_ROWS, MIN_CLUSTERS, MIN_BLOCKS, MIN_EVENTS = 50, 20, 10, 15
UNVARYING = "each has one value in these rows, so nothing can be exchanged, and `unused` says nothing of the model."


def notes_on(problem: Problem, baseline: Baseline, design: Design, missed: list[str]) -> Iterator[Note]:
    sample = baseline.sample
    if missed:
        yield Note(
            "missed", f"The model misses something: y goes with {listing(missed)} in a way that it makes no use of."
        )
    if n_unscored := np.count_nonzero(baseline.n_predictions == 0):
        yield Note(
            "unscored_rows",
            f"{n_unscored} of {sample.n_rows} rows were not scored, since they were always among the training rows.",
        )
    if baseline.mean_loss >= baseline.constant_loss:
        text = f"By {baseline.loss.name} the model predicts no better than a constant, so its importances mean little."
        yield warning("no_better_than_constant", text + _likely_cause(sample))
    if sample.held_out and is_plain_number(sample.targets[0]):
        yield from other_scale(sample.y[0], baseline.predictions[:, 0])
    yield from unscored_classes(sample, baseline.n_predictions > 0)
    yield from _y_among_features(sample)
    yield from _too_few(baseline)
    yield from (suspicion.note for suspicion in problem.suspicions)
    if constant := constant_units(problem):
        if isinstance(problem.folds[0].predictor, ThroughPredict):
            yield Note("constant_features", f"The model may read {listing(constant)}, but {UNVARYING}")
        if all(isinstance(fold.predictor, ThroughTrees) for fold in problem.folds):
            yield warning("constant_features", f"The trees split on {listing(constant)}, but {UNVARYING}")
    yield from _limits_of_conditioning(sample, design)


def _likely_cause(sample: Sample) -> str:
    target = sample.targets[0]
    if not sample.held_out:  # it is known to have been fitted to this y
        return ""
    if target.score == "risk":
        return " A higher score must mean an earlier event."
    return f" Is it a model of this y{', with the classes in this order' if target.classes else ''}?"


def constant_units(problem: Problem) -> list[str]:
    """Name the units that the model may read, and that do not vary in held-out rows as they may have in training."""
    sample = problem.study.sample
    read = [unit for unit in problem.study.units if sample.held_out and problem.folds[0].predictor.reads(unit)]
    return [unit.name for unit in read if all(len(sample.columns.distinct(column)[1]) == 1 for column in unit.features)]


def _limits_of_conditioning(sample: Sample, design: Design) -> Iterator[Note]:
    for feature, levels in design.levels.items():
        if design.is_nominal(feature) and (n_levels := int(levels.max()) + 1) > max(
            sample.n_rows / 5, tuning.MAX_INDICATORS
        ):
            yield Note(
                "many_levels",
                f"{sample.names[feature]!r} has {n_levels} levels, with too few rows each to learn much of them. A "
                "feature that only sums up the level can therefore seem important.",
            )
    if (n_given := len(design.features)) < len(sample.features):
        yield Note("many_columns", f"Features were conditioned on only the {n_given} that go most with the prediction.")


def _too_few(baseline: Baseline) -> Iterator[Note]:
    structure = baseline.structure
    if baseline.sample.is_survival and (n_events := baseline.n_events) < MIN_EVENTS:
        yield warning("few_rows", f"With only {n_events} events, the intervals and verdicts are rough.")
    kinds = [("rows", structure.groupings[:0], MIN_ROWS)]
    if structure.clusters is not None:
        kinds.append(("clusters", structure.groupings[:1], MIN_CLUSTERS))
    if structure.times is not None:
        kinds.append(("blocks of time", structure.groupings[-1:], MIN_BLOCKS))
    for name, sets, fewest in kinds:
        if (count := variance_over_rows([], baseline.row_weight, True, sets)[1]) < fewest - 0.5:
            yield warning(
                "few_rows",
                f"The data counts as only {count:.0f} {name} of equal weight. With fewer than {fewest}, the intervals "
                "and verdicts are rough.",
            )


def _y_among_features(sample: Sample) -> Iterator[Note]:
    if sample.n_rows < MIN_ROWS:
        return
    for index, name in enumerate(sample.names[: tuning.MAX_COLUMNS]):
        if any(np.array_equal(sample.columns.dense(index), y) for y in sample.y):
            yield warning(
                "y_among_features",
                f"X's column {name!r} is y itself, so no other feature can add anything to it. Leave it out of X.",
            )
