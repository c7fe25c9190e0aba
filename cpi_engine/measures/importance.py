"""Permutation importance, conditional or not."""

from typing import Any, Literal

from cpi_engine.keywords import (
    Options,
    keywords_of,
    takes,
)
from cpi_engine.measures.default_method import run_default_method
from cpi_engine.measures.tree_loop import prepare_trees
from cpi_engine.models import forest_for, open_model
from cpi_engine.notes import raise_warnings
from cpi_engine.results import Importance
from cpi_engine.sampling import Method, Noising, choose_method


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
