"""How the other measures of the literature rank the features."""

from contextlib import suppress

import numpy as np
import pandas as pd

from cpi_engine.engine import TreeLoop, structure_table
from cpi_engine.errors import InBagError
from cpi_engine.results import Importance, is_collapsed
from cpi_engine.sampling import Noising

# The subtree rule sends a row to every leaf, so its cost is rows times leaves.
MOST_ROWS_TIMES_LEAVES = 5e7


def ranks(loop: TreeLoop, results: dict[str, Importance]) -> pd.DataFrame:
    """Features by measures, as text. A measure that does not apply is left out."""
    forest, study = loop.forest, loop.study
    values = pd.DataFrame({name: result.values.mask(is_collapsed(result)) for name, result in results.items()})
    values = values.join(structure_table(forest, study.sample, study.all_units))
    values["minimal_depth"] *= -1
    affordable = study.sample.n_rows * np.mean([tree.is_leaf.sum() for tree in forest.trees]) <= MOST_ROWS_TIMES_LEAVES
    methods = [Noising("splitwise"), Noising("subtree")] if affordable else [Noising("splitwise")]
    for method in methods if loop.scorer.n_repeats is None else ():
        with suppress(InBagError):
            values[f"noising, {method.rule}"] = loop.run([method])[0].result.values
    places = values.dropna(axis=1, how="all").rank(ascending=False, method="min")
    return places.map(lambda place: "-" if place != place else f"{place:.0f}")
