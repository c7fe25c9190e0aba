"""Permutation importance, conditional or not."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

import pandas as pd

from cpi_engine.data import align, arrange_units, input_units, is_auto, make_sample
from cpi_engine.engine import NotedImportance, Study, TreeLoop, TreeScorer
from cpi_engine.errors import CPIError
from cpi_engine.keywords import (
    LossChoice,
    Options,
    keywords_of,
    seed_from,
    takes,
)
from cpi_engine.losses import Loss, choose_loss
from cpi_engine.measures.dependence import automatic_groups
from cpi_engine.models import Source, forest_for, forest_for_rows, open_model
from cpi_engine.notes import raise_warnings, warning
from cpi_engine.parallel.workers import Workers
from cpi_engine.results import Importance, group_notes
from cpi_engine.sampling import Grid, Matched, Method, Noising, choose_method
from cpi_engine.schema import Forest, outputs_of
from cpi_engine.text import listing
from cpi_engine.verify import require_new_rows, require_out_of_bag_rows

MIN_MOVABLE = 0.5
# For a loss that is no mean over rows, and so has no exact mean over permutations.
DEFAULT_REPEATS = 10


@takes(keywords_of("importance"), rows="oob", per_row=False)
def importance(
    model: Any,
    X: Any,
    y: Any,
    method: str | Method | None = None,
    **keywords: Any,
) -> Importance:
    """How much a forest's loss rises when a feature is permuted among otherwise similar rows.

    Parameters
    ----------
    model
        A fitted forest, the path of its file, or a `Forest`. For a pickle, or to pass options to an
        adapter, call `load_forest` first.
    X, y
        The training data in its original order or, with ``rows="held_out"``, rows the model never saw.
        Columns are found by name where both the model and X have names. For survival, y is two columns,
        time and event, or scikit-survival's structured array.
    method
        ``"grid"``, ``"matched"``, ``"party"`` or ``"marginal"``, or a configured `Grid`, `Matched` or `Party`. The
        grid is the published method; on deep trees or many rows it collapses, and ``"matched"`` does not. None takes
        the grid if half of the rows can move for every feature that the trees use, and otherwise ``"matched"``.
    loss
        ``"squared_error"`` (the default) or ``"absolute_error"`` for numbers. ``"error_rate"`` (the default),
        ``"brier"``, ``"log_loss"`` or ``"auc"`` for classes. ``"integrated_brier"`` for survival. Or
        ``f(y_true, prediction)``, which returns one loss per row; for classes it gets labels, and shares in the order
        of `Forest.classes`.
    scale
        Divide each tree's values by the loss of the best constant on its scored rows.
    features
        Compute only these, by name or position. It never changes their values.
    groups
        ``{name: [columns]}``. A group's members take their values from one donor row, are conditioned on
        outsiders only, and are reported as one. ``"auto"`` takes the groups of `dependence`.
    rows
        ``"oob"`` scores each tree on the training rows it left out; ``"held_out"`` on all rows given.
    sample_weight
        Weights each row's loss, and nothing else.
    n_repeats
        None for the exact mean over all permutations, or how many to draw per tree. The AUC has no exact mean,
        so for it None draws 10, with a fixed seed.
    per_row
        Keep each row's contribution, which `Importance.inference` needs.
    random_state
        Fixes the drawn permutations.
    n_jobs
        Threads, as in scikit-learn. The numbers are the same for any count.
    progress
        Whether to draw a bar on stderr. By default only for long work in a terminal or notebook.

    Raises
    ------
    DataMismatchError
        If the rows are not the training data in its original order, or are but were passed as held-out.
    InBagError
        If the trees left no rows out, or it is unknown which.

    Notes
    -----
    The Brier score and the log loss are scaled and clipped as in scikit-learn, so pure leaves dominate the latter. A
    tie predicts the first class. ``"auc"`` is 1 − AUC, for several classes Hand and Till's mean over their pairs, and
    has DeLong's standard error. With it or `scale`, a tree whose scored rows all have one outcome is left out. A
    function is called on arbitrary pairs of outcome and prediction, so a row's loss may depend on nothing else. With
    several targets the value is their mean.

    References
    ----------
    Debeer, D. and Strobl, C. (2020). Conditional permutation importance revisited. BMC Bioinformatics 21, 307.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, ensemble
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> model = ensemble.RandomForestRegressor(30, max_depth=3, random_state=0).fit(X, y)
    >>> cpi.importance(model, X, y, "matched").values.idxmax()
    'bmi'
    """
    chosen = None if method is None else choose_method(method)
    options = Options.of(importance, keywords)
    source = open_model(model)
    loop = prepare_trees(source, forest_for(source, X, y, options.held_out), X, y, options)
    result, warnings = run_default_method(loop) if chosen is None else loop.run([chosen])[0]
    raise_warnings(warnings)
    return result


@takes(keywords_of("importance"), rows="oob", per_row=False)
def noising_importance(
    model: Any, X: Any, y: Any, rule: Literal["splitwise", "subtree"] = "splitwise", **keywords: Any
) -> Importance:
    """How much a forest's loss rises when rows take a random way at a feature's splits, as an exact expectation.

    With ``"splitwise"``, a row goes left at each split on the feature with the left child's share of the in-bag weight.
    That is the default of party's ``varimp``. With ``"subtree"``, it goes either way with chance 1/2 at every split
    from the first on the feature downward. The keywords are those of `importance`.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, ensemble
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> model = ensemble.RandomForestRegressor(30, max_depth=3, random_state=0).fit(X, y)
    >>> sorted(cpi.noising_importance(model, X, y).values.nlargest(2).index)
    ['bmi', 's5']
    """
    return importance(model, X, y, Noising(rule), **keywords)


def run_default_method(loop: TreeLoop) -> NotedImportance:
    # All features decide, so that asking for some of them never changes their values.
    study = loop.study
    is_whole = study.units == study.all_units and not loop.scorer.per_row
    scorer = replace(loop.scorer, study=replace(study, units=study.all_units), per_row=False)
    by_grid = replace(loop, scorer=scorer).run([Grid()])[0]
    movable = by_grid.result.diagnostics["movable"]
    stuck = movable.index[movable < MIN_MOVABLE]
    if stuck.empty:
        return by_grid if is_whole else loop.run([Grid()])[0]
    matched = loop.run([Matched()])[0]
    matched.result.info["grid_failed_for"] = stuck.tolist()
    matched.result.info["notes"].append(
        f"Under the published grid, fewer than half of the rows could move for {listing(stuck)}, which would make the "
        'values far too small. So all are those of the matched method. For the grid, pass method="grid" '
        "(--method grid)."
    )
    return matched


def prepare_trees(source: Source, forest: Forest, X: Any, y: Any, options: Options) -> TreeLoop:
    workers = Workers(options.n_jobs, options.progress)
    seed = seed_of_draws(options)
    loss = _loss(options.loss, forest)
    if not options.held_out:
        require_out_of_bag_rows(forest)
    sample = make_sample(forest, X, y, options.sample_weight, held_out=options.held_out)
    inputs, messages = input_units(forest.transform, X, sample)
    warnings = [warning("mixed_columns", message) for message in messages]
    groups = options.groups
    if is_auto(groups):
        groups = automatic_groups(*align(X, forest.inputs), forest.inputs, workers)
        forest = forest.replace(notes=[*forest.notes, *group_notes(groups)])
    study = Study(sample, *arrange_units(inputs, groups, options.features), loss)
    if forest.prediction_note in forest.notes:  # then it concerns the single trees too
        warnings.append(warning("other_prediction", str(forest.prediction_note)))
    if options.held_out:
        warnings += require_new_rows(forest, sample, partial(forest_for_rows, source, X, y, held_out=False))
    n_repeats = int(options.n_repeats) if options.n_repeats else None if loss.is_mean else DEFAULT_REPEATS
    scorer = TreeScorer(study, forest.record, bool(options.scale), options.per_row, n_repeats, seed)
    return TreeLoop(forest, scorer, workers, X.index if isinstance(X, pd.DataFrame) else None, warnings)


def seed_of_draws(options: Options) -> int:
    """A loss that is no mean over rows has no exact form. Its draws are fixed unless the user asks otherwise."""
    if options.n_repeats is not None:
        return seed_from(options.random_state)
    return seed_from(options.random_state or 0) if options.loss == "auc" else 0


def _loss(loss: LossChoice | None, forest: Forest) -> Loss:
    if any(len(outputs_of(tree)) < min(each.n_outputs for each in forest.targets) for tree in forest.trees):
        if loss not in (None, "brier"):
            raise CPIError(
                "Each class has its own trees in this forest, and only the Brier score adds up over classes. "
                'Use loss="brier", which is the default here.'
            )
        loss = "brier"
    return choose_loss(loss, forest.targets)
