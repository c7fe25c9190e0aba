"""Families: the smallest sets of related units, none of them needed alone, of which at least one is needed.

The units are clustered without y. From the top, a cluster is tested at the level that its members set aside for it, and
the search goes down only where it passes (Meinshausen 2008). A cluster with a needed member is settled, and the level
of such members is handed on to the rest (Goeman and Finos 2012).
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from cpi_engine.arrays import Floats
from cpi_engine.data import Unit
from cpi_engine.inference.infer import Estimates
from cpi_engine.inference.level import p_of_family

# These constants are empirical. Two clusters are related if their members have this R² on average.
LEAST_ASSOCIATION = 0.1
# A cluster is worth new predictions only if the loss seems to rise when some member is exchanged freely.
MOST_P_RELIED_ON = 0.25
# A large cluster that is nearly all of its parent is passed over, so that a long chain of them costs little.
LARGE_CLUSTER, NEARLY_ALL = 10, 0.8


class Cluster(NamedTuple):
    """Holds positions among the units, and the next clusters within."""

    members: list[int]
    children: list["Cluster"]


class Family(NamedTuple):
    members: list[str]
    importance: float
    p_adjusted: float


def clusters_of(associations: Floats) -> list[Cluster]:
    """Return the largest clusters of related units, by average linkage on the R² of each pair."""
    from scipy.cluster.hierarchy import linkage

    if len(associations) < 2:
        return []
    nodes = {unit: Cluster([unit], []) for unit in range(len(associations))}
    merges = linkage(1 - associations[np.triu_indices(len(associations), 1)], "average")
    for number, (left, right, distance, _) in enumerate(merges, len(associations)):
        if distance > 1 - LEAST_ASSOCIATION:
            break
        pair = nodes.pop(int(left)), nodes.pop(int(right))
        nodes[number] = Cluster(
            sorted(pair[0].members + pair[1].members), [part for part in pair if len(part.members) > 1]
        )
    return [node for node in nodes.values() if len(node.members) > 1]


def find_families(
    units: Sequence[Unit],
    clusters: Sequence[Cluster],
    table: pd.DataFrame,
    n_open: int,
    test: Callable[[list[Unit]], list[Estimates]],
    alpha: float,
) -> list[Family]:
    """Search the clusters, level by level. `table` has the units' own results, and `test` exchanges sets of them.

    The level is shared among the `n_open` units of the whole result that are not needed.
    """
    is_needed = (table["verdict"] == "needed").to_numpy()
    p_relied_on = table["p_relied_on"].to_numpy()
    shares = table["family_share"].to_numpy()
    passed: list[tuple[set[int], Family]] = []
    waiting = [(cluster, 0.0) for cluster in clusters]
    while waiting:
        settled = [(cluster, p) for cluster, p in waiting if is_needed[cluster.members].any()]
        tested = [
            (cluster, p)
            for cluster, p in waiting
            if not is_needed[cluster.members].any() and p_relied_on[cluster.members].min() < MOST_P_RELIED_ON
        ]
        results = test([_as_unit(cluster, units) for cluster, _ in tested])
        for (cluster, p_of_parent), result in zip(tested, results, strict=True):
            p_adjusted = max(p_of_family(result.p_need, shares[cluster.members], n_open), p_of_parent)
            if p_adjusted < alpha:
                names = [units[member].name for member in cluster.members]
                passed.append((set(cluster.members), Family(names, result.importance, p_adjusted)))
                settled.append((cluster, p_adjusted))
        waiting = [(child, p) for cluster, p in settled for child in _next_within(cluster)]
    smallest = [family for members, family in passed if not any(others < members for others, _ in passed)]
    return sorted(smallest, key=lambda family: -family.importance)


def _next_within(parent: Cluster) -> Iterator[Cluster]:
    children = list(parent.children)
    while children:
        child = children.pop()
        if len(child.members) > max(LARGE_CLUSTER, NEARLY_ALL * len(parent.members)):
            children += child.children
        else:
            yield child


def _as_unit(cluster: Cluster, units: Sequence[Unit]) -> Unit:
    features = sorted(feature for member in cluster.members for feature in units[member].features)
    return Unit(str(features), tuple(features))
