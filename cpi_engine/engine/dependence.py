"""The loop over columns that says what the others predict of each."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from cpi_engine.parallel.workers import Workers
from cpi_engine.results import Dependence, stand_in_frame
from cpi_engine.score_models import ColumnDependence, CrossFitting, associations, column_dependence, joined

MOST_NAMED = 3


class DependenceLoop:
    """`found` holds what is known so far, by feature, so that no score is computed twice."""

    def __init__(self, models: CrossFitting, names: Sequence[str], workers: Workers) -> None:
        self.models, self.names, self.workers = models, names, workers
        self.found: dict[int, ColumnDependence] = {}

    def run(self, features: Sequence[int]) -> Dependence:
        design, names = self.models.design, self.names
        missing = [each for each in features if each not in self.found]
        results = self.workers.map(partial(column_dependence, self.models), missing, "columns")
        self.found.update(zip(missing, results, strict=True))
        pairs = associations(design, self.found)
        groups, order = joined(design.features, pairs, self.found)
        ordered = pd.Index([names[each] for each in design.features[order]], name="feature")
        index = pd.Index([names[each] for each in features], name="feature")
        stand_ins = [
            (names[each], names[other], value) for each in features for other, value in self.found[each].stand_ins
        ]
        return Dependence(
            r_squared=pd.Series([self.found[each].r_squared for each in features], index, float, "r_squared"),
            stand_ins=stand_in_frame(stand_ins),
            groups={_group_name([names[each] for each in own]): [names[each] for each in own] for own in groups},
            pairs=pd.DataFrame(pairs[np.ix_(order, order)].round(2), ordered, ordered),
        )


def _group_name(members: Sequence[str]) -> str:
    return " + ".join(members if len(members) <= MOST_NAMED else [*members[:2], f"{len(members) - 2} more"])
