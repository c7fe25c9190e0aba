"""What the columns of a table say about each other."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cpi_engine import tuning
from cpi_engine.data import (
    Feature,
    RowLabels,
    RowStructure,
    Sample,
    Target,
    Unit,
    align,
    arrange_units,
    as_table,
    columns_of,
    described_sample,
    is_auto,
    listed,
    row_labels,
    row_structure,
)
from cpi_engine.engine import dependence_in_table
from cpi_engine.errors import CPIError, DataMismatchError, warn
from cpi_engine.keywords import Options, keywords_of, takes
from cpi_engine.parallel.workers import Workers
from cpi_engine.results import Dependence
from cpi_engine.verify import signs_of_recognized_rows


@takes(keywords_of("dependence"))
def dependence(
    X: Any,
    **keywords: Any,
) -> Dependence:
    """How well the other columns predict each, which of them do, and which columns form groups.

    It needs no model and no y, so X may hold a protected column that the model never saw. Text and pandas categories
    count as categories. In a table of over 1,000 columns, each is predicted from at most 1,000, among them those most
    like it. The keywords are as for `explain`.
    Rows of one patient need `clusters`, or any number that is fixed for a patient seems to predict all others that are.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets
    >>> found = cpi.dependence(datasets.load_diabetes(as_frame=True).data)
    >>> found.stand_ins.query("feature == 's1'")["stand_in"].tolist()
    ['s2', 's5', 's3']
    """
    options = Options.of(dependence, keywords)
    labels = row_labels(X, **options.labels)
    table = as_table(X)
    if labels.columns:
        table = table.drop(columns=list(labels.columns.values()))
    table, names = align(table, columns_of(table))
    if min(table.shape) < 1 or table.shape[0] < tuning.N_FOLDS:
        raise DataMismatchError(f"X needs a column and at least {tuning.N_FOLDS} rows, but has shape {table.shape}.")
    units = arrange_units([Unit(name, (index,)) for index, name in enumerate(names)], None, options.features)[1]
    sample, structure = described_table(table, names, (), labels, options)
    workers = Workers(options.n_jobs, options.progress)
    result = dependence_in_table(sample, structure, [unit.features[0] for unit in units], workers)
    if not structure.groupings:
        position = {name: index for index, name in enumerate(names)}
        pairs = [(position[pair.feature], position[pair.stand_in]) for pair in result.stand_ins.itertuples()]
        for sign in signs_of_recognized_rows(sample, pairs):
            warn(sign)
    return result


def units_of(
    table: Any,
    names: Sequence[str],
    inputs: Sequence[Feature],
    workers: Workers,
    labels: RowLabels,
    options: Options,
) -> tuple[list[Unit], list[Unit], frozenset[str]]:
    """Return all units once the groups are made, those that were asked for, and the names of the groups."""
    _require_not_withheld(names, labels, options)
    columns = [Unit(name, (index,)) for index, name in enumerate(names)]
    if not is_auto(options.groups):
        return *arrange_units(columns, options.groups, options.features), frozenset(map(str, options.groups or ()))
    groups = automatic_groups(table, names, inputs, workers, labels, options)
    # The user cannot know the groups' names beforehand, so a member stands for its group.
    return *arrange_units(columns, groups, options.features, by_member=True), frozenset(groups)


def _require_not_withheld(names: Sequence[str], labels: RowLabels, options: Options) -> None:
    groups = options.groups if isinstance(options.groups, Mapping) else {}
    for keyword, name in labels.columns.items():
        is_withheld = name not in names and name not in groups
        if is_withheld and any(name in listed(given) for given in (options.features, *groups.values())):
            raise CPIError(
                f"{name!r} is no feature, since {keyword.split()[0]}= names it and no fitted model reads it. Pass its "
                f"values in place of its name, as in {keyword.split()[0]}=X[{name!r}], to keep it as a feature."
            )


def automatic_groups(
    table: Any,
    names: Sequence[str],
    inputs: Sequence[Feature],
    workers: Workers,
    labels: RowLabels | None = None,
    options: Options | None = None,
) -> dict[str, list[str]]:
    """Find the groups of ``groups="auto"`` for every call. They are those of `dependence`, so y plays no part."""
    options = options or Options()
    sample, structure = described_table(table, names, inputs, labels or RowLabels(), options)
    return dependence_in_table(sample, structure, range(len(names)), workers, options.score_model).groups


def described_table(
    table: Any, names: Sequence[str], inputs: Sequence[Feature], labels: RowLabels, options: Options
) -> tuple[Sample, RowStructure]:
    sample = described_sample(table, list(names), [Target()], np.zeros(table.shape[0]), None, True, inputs)
    return sample, row_structure(sample, options.seed, labels.clusters, labels.order)
