"""Importance from marginal to partial."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from cpi_engine.errors import CollapsedGridWarning, CPIError, warn
from cpi_engine.keywords import Options, keywords_of, takes
from cpi_engine.measures.importance import prepare_trees
from cpi_engine.models import forest_for, open_model
from cpi_engine.notes import raise_warnings
from cpi_engine.results import Sweep, sweep_of
from cpi_engine.sampling import COLLAPSE_ADVICE, GridMethod, Method, choose_method
from cpi_engine.text import listing

THRESHOLDS = (1, 0.99, 0.95, 0.9, 0.8)


@takes(keywords_of("importance"), rows="oob", per_row=False)
def threshold_sweep(
    model: Any,
    X: Any,
    y: Any,
    thresholds: Iterable[float] = THRESHOLDS,
    *,
    method: str | Method = "grid",
    **keywords: Any,
) -> Sweep:
    """The grid's importance at several thresholds, in one pass over the trees.

    Threshold 1 conditions on nothing. Lower ones condition on more, so that a feature which only borrows from its
    correlates falls in rank. `method` can be a `Grid` with other settings, and the keywords are those of `importance`.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, ensemble
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> model = ensemble.RandomForestRegressor(30, max_depth=3, random_state=0).fit(X, y)
    >>> cpi.threshold_sweep(model, X, y, [1, 0.95]).values.shape
    (10, 2)
    """
    chosen, settings = choose_method(method), Options.of(threshold_sweep, keywords)
    if not isinstance(chosen, GridMethod):
        raise CPIError(f'The method {chosen.name!r} has no threshold to sweep. Use method="grid".')
    wanted = list(thresholds) if np.iterable(thresholds) else [thresholds]
    methods = {each: dataclasses.replace(chosen, threshold=each) for each in wanted}
    if not methods:
        raise CPIError("thresholds is empty. Give at least one number from 0 to 1.")
    source = open_model(model)
    loop = prepare_trees(source, forest_for(source, X, y, settings.held_out), X, y, settings)
    scored = loop.run(list(methods.values()))
    sweep = sweep_of({float(threshold): result for threshold, (result, _) in zip(methods, scored, strict=True)})
    raise_warnings(note for _, warnings in scored for note in warnings if note.code != "collapsed_grid")
    if len(collapsed := sweep.collapses_at.dropna()):
        warn(
            CollapsedGridWarning(
                f"The grid collapsed for {listing(collapsed.index)}, first at threshold {collapsed.max():g}. From "
                f"there a value near 0 does not mean that the feature is unimportant. {COLLAPSE_ADVICE}"
            )
        )
    return sweep
