"""The model's own predictions, before anything is exchanged."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cpi_engine import tuning
from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.engine.whole_model.predictor import Predictor, ScoredRows, hosted
from cpi_engine.engine.whole_model.problem import Problem
from cpi_engine.errors import DataMismatchError
from cpi_engine.inference import Baseline
from cpi_engine.losses import Loss, choose_model_loss
from cpi_engine.score_models import Design, ScoreModels

BLOCK_ROWS = 2048


class Block(NamedTuple):
    """Names some predictions of one fold, by their place in the baseline."""

    fold: int
    span: slice


def blocks_of(folds: Sequence[ScoredRows], size: int) -> list[Block]:
    ends = np.cumsum([0, *(len(fold.rows) for fold in folds)]).tolist()
    return [
        Block(fold, slice(start, min(start + size, end)))
        for fold, (first, end) in enumerate(pairwise(ends))
        for start in range(first, end, size)
    ]


def some_predictions(
    folds: Sequence[ScoredRows], shuffled: Ints, max_rows: int, size: int
) -> tuple[Bools, list[tuple[int, Ints]]]:
    """Mark the predictions of up to so many random rows, and list these rows in blocks, each with its fold."""
    rows = np.concatenate([fold.rows for fold in folds])
    chosen = np.isin(rows, shuffled[np.isin(shuffled, rows)][:max_rows])
    blocks = blocks_of(folds, len(chosen) // chosen.sum() * size)
    return chosen, [(fold, rows[span][chosen[span]]) for fold, span in blocks if chosen[span].any()]


def predict_baseline(problem: Problem) -> Baseline:
    sample = problem.study.sample
    rows = np.concatenate([fold.rows for fold in problem.folds])
    counted = rows[sample.weight[rows] > 0]
    if len(np.unique(counted)) < 2:
        raise DataMismatchError("Fewer than two rows can be scored. Pass more rows, with weights above 0.")
    if any(np.ptp(sets[counted]) == 0 for sets in problem.structure.groupings):
        raise DataMismatchError(
            "All scored rows belong to one cluster or block of time, which gives no standard error. Score more of them."
        )
    parts = [(block.fold, rows[block.span]) for block in blocks_of(problem.folds, BLOCK_ROWS)]
    with hosted(problem.folds, problem.workers) as (predictors, workers):
        own = np.concatenate(workers.all_of(partial(_predict, predictors), parts, "predictions"))
    predictions = sample.with_offset(rows, own)
    loss, default_loss = _losses(problem, rows)
    losses = loss.of_rows(sample, rows, predictions[:, None])[:, 0]
    return Baseline(sample, problem.structure, loss, default_loss, rows, predictions, own, losses)


def _losses(problem: Problem, rows: Ints) -> tuple[Loss, Loss]:
    """Return the user's loss and the default one. Scores are compared only if one model gave them, for one query."""
    targets, clusters = problem.study.sample.targets, problem.structure.clusters
    sets = problem.fold_of
    if targets[0].task == "ranking" and clusters is not None:
        sets = np.unique(clusters[rows] * len(problem.folds) + sets, return_inverse=True)[1]
    loss, default = problem.study.loss.within(sets), choose_model_loss(None, targets)
    return loss, loss if default == problem.study.loss else default.within(sets)


def _predict(predictors: Sequence[Predictor], fold_and_rows: tuple[int, Ints]) -> Floats:
    fold, rows = fold_and_rows
    return predictors[fold].predict(rows)


def score_models_of(problem: Problem, baseline: Baseline) -> ScoreModels:
    """Code and bin the table. If there may be no room for all features, those most like the prediction come first."""
    sample = baseline.sample
    features = np.arange(len(sample.features))
    if len(features) > tuning.MAX_COLUMNS // tuning.MAX_INDICATORS:
        predicted = baseline.without_offset[:, baseline.without_offset.shape[1] // 2]
        by_row = baseline.by_row(predicted - predicted.mean())
        ranks = (np.nan_to_num(sample.columns.mid_ranks(feature) - 0.5) for feature in features.tolist())
        features = np.argsort([-abs(rank @ by_row) / (np.linalg.norm(rank) or 1) for rank in ranks], kind="stable")
    return ScoreModels(Design(sample, problem.structure, features), problem.score_model)
