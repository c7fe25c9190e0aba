"""Families: the smallest sets of related units, none of them needed alone, of which at least one is needed.

The units are clustered without y. From the top, a cluster is tested at the level that its members set aside for it, and
the search goes down only where it passes (Meinshausen 2008). A cluster with a needed member is settled, and the level
of such members is handed on to the rest (Goeman and Finos 2012). If nothing at all is claimed by then, all units are
tested together.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from cpi_engine import tuning
from cpi_engine.arrays import Floats, Ints
from cpi_engine.inference.infer import Estimates
from cpi_engine.inference.level import p_of_all, p_of_family


class Cluster(NamedTuple):
    """Holds positions among the units, and the next clusters within."""

    members: list[int]
    children: list["Cluster"]


class Family(NamedTuple):
    members: list[str]
    importance: float
    p_adjusted: float


def clusters_of(distances: Floats, positions: Ints) -> list[Cluster]:
    """Return the largest clusters of the units at these `positions`, by weighted linkage.

    The `distances` are those of `ColumnTree`. Units at a distance of 0 are one category, which is not taken apart.
    """
    from scipy.cluster.hierarchy import linkage

    if len(distances) < 2:
        return []
    nodes = {unit: Cluster([position], []) for unit, position in enumerate(positions.tolist())}
    merges = linkage(distances[np.triu_indices(len(distances), 1)], "weighted")
    for number, (left, right, distance, _) in enumerate(merges, len(distances)):
        if distance > 1 - tuning.MIN_ASSOCIATION:
            break
        pair = nodes.pop(int(left)), nodes.pop(int(right))
        children = [part for part in pair if len(part.members) > 1 and distance > 0]
        nodes[number] = Cluster(sorted(pair[0].members + pair[1].members), children)
    return [node for node in nodes.values() if len(node.members) > 1]


class FamilySearch:
    """Says which sets of units to test next, level by level. `table` has the units' own results."""

    def __init__(self, table: pd.DataFrame, clusters: Sequence[Cluster], alpha: float) -> None:
        self.table, self.alpha = table, alpha
        self.is_needed = (table["verdict"] == "needed").to_numpy()
        self.whole: Cluster | None = Cluster(list(range(len(table))), [])
        self.waiting = [(cluster, 0.0) for cluster in clusters]
        self.passed: list[tuple[set[int], Family]] = []

    def next_sets(self) -> list[list[int]]:
        """Return the members of each set. There are none once the search is over."""
        settled, self.waiting = self.waiting, []
        while settled:
            cluster, p_of_parent = settled.pop(0)
            if self.is_needed[cluster.members].any():
                settled += [(child, p_of_parent) for child in _next_within(cluster)]
            elif self.table["p_relied_on"].iloc[cluster.members].min() < tuning.MAX_P_RELIED_ON:
                self.waiting.append((cluster, p_of_parent))
        has_claim = self.passed or self.is_needed.any()
        if self.whole and not (self.waiting or has_claim) and len(self.table) > 1:
            self.waiting = [(self.whole, 0.0)]
        return [cluster.members for cluster, _ in self.waiting]

    def record(self, results: Sequence[Estimates]) -> None:
        """Take the results of the last sets."""
        tested, self.waiting = self.waiting, []
        set_aside, n_open = self.table["family_share"].to_numpy(), int(np.count_nonzero(~self.is_needed))
        for (cluster, p_of_parent), result in zip(tested, results, strict=True):
            p_adjusted = max(p_of_family(result.p_need, set_aside[cluster.members], n_open), p_of_parent)
            if cluster is self.whole:
                p_adjusted, self.whole = p_of_all(result.p_need), None
            if p_adjusted < self.alpha:
                names = self.table.index[cluster.members].tolist()
                self.passed.append((set(cluster.members), Family(names, result.importance, p_adjusted)))
                self.waiting += [(child, p_adjusted) for child in _next_within(cluster)]

    def families(self) -> list[Family]:
        smallest = [family for members, family in self.passed if not any(other < members for other, _ in self.passed)]
        return sorted(smallest, key=lambda family: -family.importance)


def _next_within(parent: Cluster) -> Iterator[Cluster]:
    """Pass over a large cluster that is nearly all of its parent, so that a long chain of them costs little."""
    children = list(parent.children)
    while children:
        child = children.pop()
        if len(child.members) > max(tuning.LARGE_CLUSTER, tuning.NEARLY_ALL * len(parent.members)):
            children += child.children
        else:
            yield child
