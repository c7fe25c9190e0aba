"""The loop over columns that says what the others predict of each."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from cpi_engine.parallel.workers import Workers
from cpi_engine.results import Dependence, stand_in_frame
from cpi_engine.score_models import ColumnDependence, CrossFitting, associations, column_dependence, joined

MOST_NAMED = 3


def find_dependence(
    models: CrossFitting,
    names: Sequence[str],
    features: Sequence[int],
    workers: Workers,
    known: Mapping[int, ColumnDependence] | None = None,
) -> Dependence:
    """Describe these features. What is already `known` of some is not computed again."""
    design = models.design
    by_feature = dict(known or {})
    missing = [feature for feature in features if feature not in by_feature]
    by_feature.update(zip(missing, workers.map(partial(column_dependence, models), missing, "columns"), strict=True))
    pairs = associations(design, by_feature)
    groups, order = joined(design.features, pairs, by_feature)
    members = [[names[feature] for feature in group] for group in groups]
    ordered = pd.Index([names[feature] for feature in design.features[order]], name="feature")
    index = pd.Index([names[feature] for feature in features], name="feature")
    stand_ins = [
        (names[feature], names[stand_in], r_squared)
        for feature in features
        for stand_in, r_squared in by_feature[feature].stand_ins
    ]
    return Dependence(
        r_squared=pd.Series([by_feature[feature].r_squared for feature in features], index, float, "r_squared"),
        stand_ins=stand_in_frame(stand_ins),
        groups={_group_name(group): group for group in members},
        pairs=pd.DataFrame(pairs[np.ix_(order, order)].round(2), ordered, ordered),
    )


def _group_name(members: Sequence[str]) -> str:
    return " + ".join(members if len(members) <= MOST_NAMED else [*members[:2], f"{len(members) - 2} more"])
