"""Features that stand in for each other, joined without a look at y."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from cpi_engine.arrays import Floats, Ints
from cpi_engine.score_models.design import MOST_FITTED, Design
from cpi_engine.score_models.stand_ins import ColumnDependence

# Of the R² between two members of a group, on average: a correlation of 0.7.
LEAST_ASSOCIATION = 0.5
# A feature that several others predict this well together, as parts do their total, joins them all.
DETERMINED = 0.85


def associations(design: Design, found: Mapping[int, ColumnDependence]) -> Floats:
    """The design's features by themselves: about the R² that one alone reaches for the other."""
    known = design.matrix[:, :MOST_FITTED].astype(np.float64)
    lengths = np.linalg.norm(known, axis=1) + 1e-12
    places, pairs = np.searchsorted(design.features, design.owner), np.zeros((len(design.features),) * 2)
    np.maximum.at(pairs, np.ix_(places, places), (known @ known.T / lengths / lengths[:, None]) ** 2)
    place = {feature: index for index, feature in enumerate(design.features.tolist())}
    # The first stand-in brings in what is nonlinear or categorical.
    for feature, (_, stand_ins) in found.items():
        for other, r_squared in stand_ins[:1]:
            if feature in place and other in place:
                pairs[place[feature], place[other]] = max(pairs[place[feature], place[other]], r_squared)
    return np.maximum(np.maximum(pairs, pairs.T), np.eye(len(pairs))).clip(max=1)


def joined(features: Ints, pairs: Floats, found: Mapping[int, ColumnDependence]) -> tuple[list[list[int]], Ints]:
    """The groups of two or more; and an order of the `pairs` in which related features, and each group, lie
    together."""
    from scipy.cluster.hierarchy import fcluster, leaves_list, linkage

    if len(features) < 2:
        return [], np.arange(len(features))
    tree = linkage(1 - np.sqrt(pairs[np.triu_indices(len(pairs), 1)]), "average")
    labels = fcluster(tree, 1 - np.sqrt(LEAST_ASSOCIATION), "distance")
    for feature in features[np.bincount(labels)[labels] == 1].tolist():
        stand_ins = found[feature].stand_ins if feature in found else []
        if n_needed := next((n for n, (_, value) in enumerate(stand_ins, 1) if value >= DETERMINED), 0):
            members = np.isin(features, [feature, *(each for each, _ in stand_ins[:n_needed])])
            labels[np.isin(labels, labels[members])] = labels[members].min()
    order = leaves_list(tree)
    order = order[np.argsort(pd.factorize(labels[order])[0], kind="stable")]
    groups = [features[labels == label].tolist() for label in pd.unique(labels)]
    return [members for members in groups if len(members) > 1], order
