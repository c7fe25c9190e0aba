"""The loop over columns that says what the others predict of each."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine import tuning
from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Dummies, RowStructure, Sample, dummy_sets
from cpi_engine.parallel.workers import Workers
from cpi_engine.results import Dependence, pairs_of_columns, stand_in_frame
from cpi_engine.score_models import (
    ColumnDependence,
    ColumnTree,
    Design,
    ScoreModels,
    column_dependence,
    column_tree,
)

MAX_NAMED = 3
MAX_COMPARED_ROWS = 1000


def dependence_in_table(
    sample: Sample, structure: RowStructure, features: Sequence[int], workers: Workers, regressor: Any = None
) -> Dependence:
    """Describe these features. A very wide table is taken in batches, each with the columns that are most like it."""

    dummies = dummy_sets(sample)

    def of_batch(batch: Sequence[int], candidates: Ints) -> Dependence:
        models = ScoreModels(Design(sample, structure, candidates), regressor)
        return find_dependence(models, sample.names, batch, dummies, workers)[0]

    if len(sample.features) <= tuning.MAX_COLUMNS:
        return of_batch(features, np.arange(len(sample.features)))
    rows = structure.shuffled[:MAX_COMPARED_ROWS]
    ranks = np.array([_unit_ranks(sample, feature, rows) for feature in range(len(sample.features))])
    size = tuning.MAX_COLUMNS // 2
    parts = []
    for batch in (list(features[start : start + size]) for start in range(0, len(features), size)):
        likeness = np.abs(ranks @ ranks[batch].T).max(axis=1)
        likeness[batch] = np.inf
        parts.append(of_batch(batch, np.argsort(-likeness, kind="stable")))
    r_squared = pd.concat([part.r_squared for part in parts])
    pairs = pairs_of_columns(parts[0])
    groups = [members for part in parts for members in part.groups.values()]
    return Dependence(
        r_squared=r_squared,
        stand_ins=pd.concat([part.stand_ins for part in parts], ignore_index=True),
        groups=named_groups(merged(groups, sample.names), sample.names, dummies),
        pairs=pairs,
    )


def _unit_ranks(sample: Sample, feature: int, rows: Ints) -> Floats:
    ranks = np.nan_to_num(sample.columns.mid_ranks(feature)[rows], nan=0.5)
    ranks -= ranks.mean()
    return (ranks / (np.linalg.norm(ranks) + 1e-9)).astype(np.float32)


def merged(groups: Sequence[Sequence[str]], names: Sequence[str]) -> list[list[str]]:
    """Join the groups that share a member."""
    from scipy.cluster.hierarchy import DisjointSet

    sets = DisjointSet(names)
    for members in groups:
        for member in members:
            sets.merge(members[0], member)
    position = {name: index for index, name in enumerate(names)}
    return [sorted(members, key=position.__getitem__) for members in sets.subsets() if len(members) > 1]


def find_dependence(
    models: ScoreModels,
    names: Sequence[str],
    features: Sequence[int],
    dummies: Sequence[Dummies],
    workers: Workers,
    known: Mapping[int, ColumnDependence] | None = None,
) -> tuple[Dependence, ColumnTree]:
    """Describe these features. What is already `known` of some is not computed again."""
    by_feature = dict(known or {})
    missing = [feature for feature in features if feature not in by_feature]
    by_feature.update(zip(missing, workers.all_of(partial(column_dependence, models), missing, "columns"), strict=True))
    tree = column_tree(models.design, by_feature, dummies)
    ordered = pd.Index([names[feature] for feature in tree.features[tree.order]], name="feature")
    index = pd.Index([names[feature] for feature in features], name="feature")
    stand_ins = [
        (names[feature], names[stand_in], r_squared)
        for feature in features
        for stand_in, r_squared in by_feature[feature].stand_ins
    ]
    # A very wide table has dummies beyond the tree.
    groups = [[names[feature] for feature in group] for group in (*tree.groups, *(each.features for each in dummies))]
    found = Dependence(
        r_squared=pd.Series([by_feature[feature].r_squared for feature in features], index, float, "r_squared"),
        stand_ins=stand_in_frame(stand_ins),
        groups=named_groups(merged(groups, names), names, dummies),
        pairs=pd.DataFrame(tree.pairs[np.ix_(tree.order, tree.order)].round(2), ordered, ordered),
    )
    return found, tree


def named_groups(groups: Sequence[list[str]], names: Sequence[str], dummies: Sequence[Dummies]) -> dict[str, list[str]]:
    """Name each group by its members, and dummies by their stem unless that could be mistaken."""
    stems = {names[feature]: each.stem for each in dummies for feature in each.features if each.stem}
    short = [group_name(list(dict.fromkeys(stems.get(member, member) for member in members))) for members in groups]
    taken = Counter([*short, *names])
    return {
        name if taken[name] == 1 else group_name(members): members for name, members in zip(short, groups, strict=True)
    }


def group_name(members: Sequence[str]) -> str:
    return " + ".join(members if len(members) <= MAX_NAMED else [*members[:2], f"{len(members) - 2} more"])
