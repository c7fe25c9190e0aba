"""Importance read from the trees' splits, without moving any row."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from cpi_engine.data import arrange_units, input_units, make_sample
from cpi_engine.engine import structure_table
from cpi_engine.errors import warn
from cpi_engine.keywords import Names
from cpi_engine.models import forest_for
from cpi_engine.verify import TrainingCheck, require_out_of_bag_rows


def structure_importance(
    model: Any, X: Any, y: Any, *, features: Names | None = None, groups: Mapping[str, Names] | None = None
) -> pd.DataFrame:
    """Four measures of how the trees use each feature. X and y are the training data; the rest is as for `importance`.

    mdi
        Its share of each tree's decrease in impurity on the in-bag rows, averaged over trees. NaN for survival.
    minimal_depth
        The depth of its shallowest split, or the tree's depth if it has none, averaged over trees. The root has depth
        0, so lower is more important (Ishwaran et al. 2010).
    ipm
        Its share of the splits on a row's path, averaged over the row's out-of-bag trees and then over rows
        (Epifanio 2017).
    split_count
        Its splits per tree.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, ensemble
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> model = ensemble.RandomForestRegressor(30, max_depth=3, random_state=0).fit(X, y)
    >>> sorted(cpi.structure_importance(model, X, y)["mdi"].nlargest(2).index)
    ['bmi', 's5']
    """
    forest = forest_for(model, X, y, held_out=False)
    if forest.trees[0].in_bag is None:
        require_out_of_bag_rows(forest)
    sample = make_sample(forest, X, y)
    TrainingCheck(forest, sample).run()
    units, messages = input_units(forest.transform, X, sample)
    units, wanted = arrange_units(units, groups, features)
    table = structure_table(forest, sample, units)
    if table["ipm"].isna().all():
        messages.append("No tree that splits has an out-of-bag row, so ipm is NaN.")
    for message in messages:
        warn(message)
    return table.loc[[unit.name for unit in wanted]]
