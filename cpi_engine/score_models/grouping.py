"""Features that stand in for each other, joined without a look at y."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from cpi_engine.arrays import Floats, Ints
from cpi_engine.score_models.design import Design
from cpi_engine.score_models.stand_ins import ColumnDependence

# Both thresholds are empirical. The members of a group have this R² on average, which is a correlation of 0.7.
MIN_ASSOCIATION = 0.5
# A feature that several others predict this well together, as parts do their total, joins them all.
DETERMINED = 0.85


def associations(design: Design, dependences: Mapping[int, ColumnDependence]) -> Floats:
    """Estimate, for each pair of the design's features, the R² that one alone reaches for the other."""
    columns = design.matrix[:, : design.n_fitted].astype(np.float64)
    lengths = np.linalg.norm(columns, axis=1) + 1e-12
    owner_index = np.searchsorted(design.features, design.owner)
    n_features = len(design.features)
    by_column = np.zeros((len(columns), n_features))
    np.maximum.at(by_column.T, owner_index, (columns @ columns.T / lengths / lengths[:, None]) ** 2)
    # A column counts by its share of the feature's variance, so that a rare level or a few blank rows count little.
    shares = lengths**2 / np.bincount(owner_index, lengths**2)[owner_index]
    pairs = np.zeros((n_features, n_features))
    np.add.at(pairs, owner_index, shares[:, None] * by_column)
    index_of = {feature: index for index, feature in enumerate(design.features.tolist())}
    # The first stand-in brings in what is nonlinear or categorical.
    for feature, dependence in dependences.items():
        for other, r_squared in dependence.stand_ins[:1]:
            if feature in index_of and other in index_of:
                pairs[index_of[feature], index_of[other]] = max(pairs[index_of[feature], index_of[other]], r_squared)
    return np.maximum(np.maximum(pairs, pairs.T), np.eye(len(pairs))).clip(max=1)


def joined(features: Ints, pairs: Floats, dependences: Mapping[int, ColumnDependence]) -> tuple[list[list[int]], Ints]:
    """Cluster the features.

    Return the groups of two or more, and an order of the `pairs` in which related features, and each group, lie
    together.
    """
    from scipy.cluster.hierarchy import fcluster, leaves_list, linkage

    if len(features) < 2:
        return [], np.arange(len(features))
    tree = linkage(1 - np.sqrt(pairs[np.triu_indices(len(pairs), 1)]), "average")
    labels = fcluster(tree, 1 - np.sqrt(MIN_ASSOCIATION), "distance")
    is_alone = np.bincount(labels)[labels] == 1
    for feature, alone in zip(features.tolist(), is_alone, strict=True):
        if feature in dependences:
            members = np.isin(features, [feature, *_determining(dependences[feature], alone)])
            labels[np.isin(labels, labels[members])] = labels[members].min()
    order = leaves_list(tree)
    order = order[np.argsort(pd.factorize(labels[order])[0], kind="stable")]
    groups = [features[labels == label].tolist() for label in pd.unique(labels)]
    return [members for members in groups if len(members) > 1], order


def _determining(dependence: ColumnDependence, is_alone: bool) -> list[int]:
    """Return the features that a column joins, whatever their correlation with it.

    A near copy of one feature does not join the many others that make up its last digits.
    """
    n_needed = next((n for n, (_, r_squared) in enumerate(dependence.stand_ins, 1) if r_squared >= DETERMINED), 0)
    if dependence.terms and n_needed != 1:
        return list(dependence.terms)
    return [other for other, _ in dependence.stand_ins[:n_needed]] if is_alone else []
