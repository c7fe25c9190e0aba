"""What the columns of a table say about each other."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cpi_engine.data import (
    Names,
    Target,
    Unit,
    align,
    arrange_units,
    as_table,
    columns_of,
    described_sample,
    row_structure,
    values_by_row,
)
from cpi_engine.engine import DependenceLoop
from cpi_engine.errors import DataMismatchError, warn
from cpi_engine.measures.options import RandomState, seed_from
from cpi_engine.parallel.workers import Workers
from cpi_engine.results import Dependence
from cpi_engine.score_models import N_FOLDS, CrossFitting, Design
from cpi_engine.verify import signs_of_recognized_rows


def dependence(
    X: Any,
    *,
    features: Names | None = None,
    clusters: Any = None,
    order: Any = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Dependence:
    """How well the other columns predict each, which of them do, and which columns form groups.

    It needs no model and no y, so X may hold a protected column that the model never saw. Text and pandas categories
    count as categories. Of more than 1,000 columns, only the first 1,000 predict. The keywords are as for `explain`.
    Rows of one patient need `clusters`, or any number that is fixed for a patient seems to predict all others that are.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets
    >>> found = cpi.dependence(datasets.load_diabetes(as_frame=True).data)
    >>> found.stand_ins.query("feature == 's1'")["stand_in"].tolist()
    ['s2', 's5', 's3']
    """
    labels = {"clusters": values_by_row(clusters, X, "clusters"), "order": values_by_row(order, X, "order")}
    table = as_table(X)
    if named := [
        labels[name].name for name, given in (("clusters", clusters), ("order", order)) if isinstance(given, str)
    ]:
        table = table.drop(columns=named)
    table, names = align(table, columns_of(table))
    if min(table.shape) < 1 or table.shape[0] < N_FOLDS:
        raise DataMismatchError(f"X needs a column and at least {N_FOLDS} rows, but has shape {table.shape}.")
    sample = described_sample(table, names, [Target()], np.zeros(table.shape[0]), None, held_out=True)
    structure = row_structure(sample, seed_from(random_state or 0), **labels)
    units = arrange_units([Unit(name, (index,)) for index, name in enumerate(names)], None, features)[1]
    models = CrossFitting(Design(sample, structure, np.arange(len(names))))
    loop = DependenceLoop(models, names, Workers(n_jobs, progress))
    result = loop.run([unit.features[0] for unit in units])
    if not structure.groupings:
        pairs = [(column, each) for column, found in loop.found.items() for each, _ in found.stand_ins]
        for sign in signs_of_recognized_rows(sample, pairs):
            warn(sign)
    return result


def automatic_groups(table: Any, names: Sequence[str], workers: Workers) -> dict[str, list[str]]:
    """For the columns of a table, under these names."""
    sample = described_sample(table, list(names), [Target()], np.zeros(table.shape[0]), None, held_out=True)
    models = CrossFitting(Design(sample, row_structure(sample), np.arange(len(names))))
    return DependenceLoop(models, names, workers).run(models.design.features.tolist()).groups
