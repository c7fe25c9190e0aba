"""The test of need that `explain` makes, for a forest whose importance is taken tree by tree."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cpi_engine.data import Outcome, Target, row_structure
from cpi_engine.engine.study import Study
from cpi_engine.engine.whole_model.baseline import predict_baseline, score_models_of
from cpi_engine.engine.whole_model.examine import Examination
from cpi_engine.engine.whole_model.predictor import ScoredRows
from cpi_engine.engine.whole_model.problem import Problem, draw_counts
from cpi_engine.engine.whole_model.through_trees import ThroughTrees, out_of_bag_rows
from cpi_engine.losses import choose_model_loss
from cpi_engine.parallel.workers import Workers
from cpi_engine.schema import Forest
from cpi_engine.verify import Suspicion


def p_needed(forest: Forest, study: Study, suspicions: Sequence[Suspicion], workers: Workers) -> pd.Series:
    """Return each unit's p-value."""
    sample = study.sample
    if sample.targets[0].quantile:  # the single trees of a quantile forest still predict means
        sample = replace(sample, outcome=Outcome([Target()] * len(sample.y), sample.y.T))
    p_values = pd.Series(1.0, study.names)
    rows = np.arange(sample.n_rows) if sample.held_out else out_of_bag_rows(forest)
    if np.count_nonzero(sample.weight[rows]) < 2:
        return p_values
    trees = ThroughTrees(
        forest, sample.columns, np.arange(len(forest.features)), None if sample.held_out else forest.in_bag
    )
    problem = Problem(
        study=replace(study, sample=sample, loss=choose_model_loss(None, sample.targets)),
        structure=row_structure(sample),
        suspicions=tuple(suspicions),
        folds=(ScoredRows(trees, rows),),
        draws=draw_counts(sample),
        score_model=None,
        workers=replace(workers, in_caller=True),
    )
    baseline = predict_baseline(problem)
    examination = Examination(problem, baseline, score_models_of(problem, baseline))
    for estimates, evidence in examination.of_read(study.units):
        p_values[evidence.unit.name] = estimates.p_value
    return p_values
