"""Features that hide each other's importance, and so must count as one when models are compared."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cpi_engine.data import Feature, RowLabels, columns_at, own_table
from cpi_engine.engine import dependence_in_table, group_name, merged
from cpi_engine.keywords import Options
from cpi_engine.measures.dependence import described_table
from cpi_engine.parallel.workers import Workers
from cpi_engine.results import Dependence, pairs_of_columns

# From this R², too little of a feature's importance is left to compare. It is empirical.
HIDDEN = 0.9


class NamedColumns(NamedTuple):
    table: Any
    names: Sequence[str]
    inputs: Sequence[Feature]


def hidden_groups(
    columns: NamedColumns, readers: Sequence[tuple[bool, ...]], labels: RowLabels, options: Options, workers: Workers
) -> dict[str, list[str]]:
    """Find groups among the columns that the same models read, and near copies among all. `readers` is by column.

    A column that only some models read joins no others but its near copies. A leak of y would join all that predicts y.
    """

    def dependence_of(positions: Sequence[int], n_described: int) -> Dependence:
        names = [columns.names[position] for position in positions]
        inputs = [columns.inputs[position] for position in positions]
        described = described_table(columns_at(own_table(columns.table), positions), names, inputs, labels, options)
        return dependence_in_table(*described, range(n_described), workers, options.score_model)

    pairs = pairs_of_columns(dependence_of(range(len(readers)), 1))
    near_copies = [pairs.index[pair].tolist() for pair in np.argwhere(np.triu(pairs.to_numpy() >= HIDDEN, 1))]
    groups = {group_name(members): members for members in near_copies}
    by_readers = defaultdict(list)
    for position, of_column in enumerate(readers):
        by_readers[of_column].append(position)
    for of_columns, positions in by_readers.items():
        found = dependence_of(positions, len(positions))
        for name, members in found.groups.items():
            if not all(of_columns) or found.r_squared[members].median() >= HIDDEN:
                groups[group_name(members) if name in groups else name] = members
    return groups


def sets_of(members: Mapping[str, Sequence[str]], groups: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Join the features whose columns, their `members`, share one of the groups."""
    feature_of = {column: feature for feature, columns in members.items() for column in columns}
    touched = [[feature_of[column] for column in columns if column in feature_of] for columns in groups.values()]
    names = {frozenset(columns): name for name, columns in groups.items() if name not in members}
    sets = merged(list(filter(None, touched)), list(members))
    return {names.get(frozenset(features)) or group_name(features): features for features in sets}
