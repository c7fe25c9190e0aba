"""One tree of related columns, grown without a look at y. Groups are one level of it, and families are its nodes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Dummies
from cpi_engine.score_models.design import Design
from cpi_engine.score_models.stand_ins import ColumnDependence

# Both thresholds are empirical. The members of a group have an R² of ½ on average, which is a correlation of 0.7.
GROUP_DISTANCE = 0.5
# A feature that several others predict this well together, as parts do their total, joins them all.
DETERMINED = 0.85
SMALL_GROUP = 4  # so many columns may be joined in any table
TINY = 1e-6


class ColumnTree(NamedTuple):
    """The tree is that of weighted linkage (WPGMA) on the `distances` between the `features`, so copies count once.

    A distance is 1 − R² as in `pairs`, but 0 between dummies, and smaller within each of the `groups` than across. So
    each group is a node. In the `order` of the features, related ones lie together.
    """

    features: Ints
    pairs: Floats
    distances: Floats
    groups: list[list[int]]
    order: Ints


def column_tree(design: Design, dependences: Mapping[int, ColumnDependence], dummies: Sequence[Dummies]) -> ColumnTree:
    from scipy.cluster.hierarchy import fcluster, leaves_list, linkage

    features, pairs = design.features, associations(design, dependences)
    if len(features) < 2:
        return ColumnTree(features, pairs, 1 - pairs, [], np.arange(len(features)))
    upper = np.triu_indices(len(features), 1)
    distances = _distances(pairs, design, dummies)
    labels = fcluster(linkage(distances[upper], "weighted"), GROUP_DISTANCE, "distance")
    labels = _with_determined(labels, features, dependences)
    is_within = labels[:, None] == labels
    distances = np.where(is_within, distances * GROUP_DISTANCE, distances.clip(min=GROUP_DISTANCE + TINY))
    groups = [features[labels == label].tolist() for label in pd.unique(labels)]
    order = leaves_list(linkage(distances[upper], "weighted"))
    return ColumnTree(features, pairs, distances, [members for members in groups if len(members) > 1], order)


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


def _distances(pairs: Floats, design: Design, dummies: Sequence[Dummies]) -> Floats:
    """Let each dummy be as near to another column as its whole category is."""
    sets = []
    for each in dummies:
        is_member = np.isin(design.features, each.features)
        if is_member.any():
            sets.append((is_member, each.frequencies[np.isin(each.features, design.features)]))
    reached = pairs.copy()  # of each row's feature, by each column's
    for is_member, frequencies in sets:
        by_chance = 1 / design.n_fitted
        reached[:, is_member] = ((pairs[:, is_member] - by_chance) @ (1 - frequencies))[:, None]
    for is_member, frequencies in sets:
        reached[is_member] = frequencies @ reached[is_member] / (frequencies.sum() or 1)
    distances = (1 - np.maximum(reached, reached.T)).clip(TINY, 1)
    for is_member, _ in sets:
        distances[np.ix_(is_member, is_member)] = 0
    return distances


def _with_determined(clusters: Ints, features: Ints, dependences: Mapping[int, ColumnDependence]) -> Ints:
    """Join the clusters of columns that together determine each other, however weak each pair is.

    So that no chain of such joins swallows the table, none may gather more than half of its columns. One total with
    its parts is no chain.
    """
    labels, most = clusters.copy(), max(len(features) // 2, SMALL_GROUP)
    for members, is_exact in _determined_sets(clusters, features, dependences):
        is_member = np.isin(features, members)
        is_joined = np.isin(labels, labels[is_member])
        is_one_total = is_exact and np.array_equal(is_joined, np.isin(clusters, clusters[is_member]))
        if is_one_total or np.count_nonzero(is_joined) <= most:
            labels[is_joined] = labels[is_joined].min()
    return labels


def _determined_sets(
    clusters: Ints, features: Ints, dependences: Mapping[int, ColumnDependence]
) -> Iterator[tuple[list[int], bool]]:
    """Yield each column with those that determine it, the best determined first, and whether arithmetic does it.

    A near copy of one feature does not join the many others that make up its last digits.
    """
    is_alone = dict(zip(features.tolist(), np.bincount(clusters)[clusters] == 1, strict=True))
    predicted = [feature for feature in is_alone if feature in dependences and dependences[feature].stand_ins]
    for feature in sorted(predicted, key=lambda each: -dependences[each].r_squared):
        _, stand_ins, terms = dependences[feature]
        n_needed = next((n for n, (_, r_squared) in enumerate(stand_ins, 1) if r_squared >= DETERMINED), 0)
        if terms and n_needed != 1:
            yield [feature, *terms], True
        elif n_needed and is_alone[feature]:
            yield [feature, *(other for other, _ in stand_ins[:n_needed])], False
