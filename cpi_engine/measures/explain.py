"""Conditional importance of a whole model, with verdicts."""

from typing import Any

from cpi_engine.data import row_labels
from cpi_engine.errors import CPIError
from cpi_engine.keywords import Options, keywords_of, takes
from cpi_engine.measures.explanation import explanation_of
from cpi_engine.measures.offsets import y_of_fit
from cpi_engine.measures.problem import prepare
from cpi_engine.models import open_model, resolve
from cpi_engine.notes import raise_warnings
from cpi_engine.results import Explanation


@takes(keywords_of("explain"))
def explain(
    model: Any,
    X: Any = None,
    y: Any = None,
    **keywords: Any,
) -> Explanation:
    """Which features does a model's prediction need, given the others, and how sure is that?

    Each row's value of a feature is exchanged for values that fit its other features, and the rise in the model's loss
    is measured. A test then asks whether the feature adds to the others, and whether the model takes that from it.
    Where related features stand in for each other, the result names their family.

    Parameters
    ----------
    model
        A forest or boosted trees, or their file; any estimator or pipeline in scikit-learn's manner; a dalex
        Explainer; or a function from rows, of X's own type, to numbers or class probabilities. A function's columns of
        probabilities stand for y's labels in sorted order, and a single column for the second of two.
        If y holds times and events, its number is a risk, which is higher for an earlier event.
    X, y
        The rows to score. Only a dalex Explainer brings its own.
    rows
        ``"held_out"`` if the model never saw them. ``"oob"``, the default for a bagged forest, takes its training data
        and predicts each row by the trees that left it out. Any other model needs `rows` or `cv`.
    cv
        A number of folds, or a scikit-learn splitter. A copy of the model is fitted on each training fold and scored
        on the rest. A number keeps the classes' shares, and keeps `clusters` and near times apart.
    clusters
        A label per row, or the name of a column: rows that belong together, such as a patient's. For a ranker,
        its queries.
    order
        A time per row, or the name of a column, if near rows resemble each other.
    exposure
        A number above 0 per row, or the name of a column. The expected y is the model's rate times it.
    offset
        The same on the scale of the model's link, as `base_margin` and `init_score` are.
    cutoff
        For two classes: decide for the last one above this probability. By default the model's own decisions count.
        They set `influence`, and a loss on labels.
    by
        A label per row, or the name of a column: segments, such as years or regions. The result then has each feature's
        importance in each, and a test of whether it differs. A number with many values is cut into five bands.
    interactions
        How many of the pairs of features that interact most to find.
    loss
        By default the one that suits what the model predicts: the squared error, the Brier score, ``"pinball"``,
        the integrated Brier score, ``"concordance"`` or ``"ndcg"``. Also ``"poisson"``, ``"gamma"`` and ``"tweedie"``,
        any loss of `importance`, or one of scikit-learn's scorer names, scorers or metrics. Numbers follow a colon, as
        in ``"pinball:0.1,0.9"`` and ``"tweedie:1.7"``. A larger value always means more important.
    groups
        ``{name: [columns]}``. A group's members are exchanged together, given the outsiders, and reported as one.
        ``"auto"`` takes the groups of `dependence`.
    features
        Compute only these, by name or position. Holm's correction and the families then count only them.
    sample_weight
        Weights each row's loss. Under `cv` the copies are also fitted with it, if their `fit` takes it. Rows of weight
        0 are left out altogether.
    alpha
        The most that the chance of any false claim of need may be, for a feature or a family. The intervals have the
        level 1 − alpha.
    score_model
        A scikit-learn regressor in place of the built-in models, which predict each feature from the others to
        find its donors. The test of need keeps its own.
    n_donors
        How many values each row is given, rounded up to an even number. By default 16, or 6 if X has 100,000
        cells or more.
    per_row
        Keep each row's rise in loss. False saves as much memory as X takes.
    random_state
        Draws other folds and donors. The same call always gives the same numbers.
    n_jobs
        Threads, as in scikit-learn. The numbers are the same for any count.
    progress
        Whether to draw a bar on stderr. By default only for long work in a terminal or notebook.

    Raises
    ------
    InBagError
        If the model has no out-of-bag rows, and neither `rows` nor `cv` says which rows these are.
    DataMismatchError
        If X or y does not fit the model, or the model's answer is no prediction for each row.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, linear_model
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> table = cpi.explain(linear_model.LinearRegression(), X, y, cv=5).to_frame()
    >>> table.loc[["bmi", "s1"], "verdict"].tolist()
    ['needed', 'replaceable']
    """
    options = Options.of(explain, keywords)
    source = open_model(model)
    if hasattr(source.model, "predict_function") and X is None and y is None:  # a dalex Explainer holds its rows
        X, y = source.model.data, source.model.y
    if X is None or y is None:
        raise CPIError("Both X and y are needed.")
    labels = row_labels(X, y, **options.labels)
    resolved = resolve(source, X, y_of_fit(y, labels, options.scored_rows), options.scored_rows, labels.columns)
    explained = explanation_of(prepare(resolved, y, labels, options))
    raise_warnings(explained.notes)
    return explained.result
