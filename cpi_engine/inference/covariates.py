"""The columns that the direct test adjusts for: what a regression table would have, and curves of some features."""

from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Sample
from cpi_engine.inference.directions import coded
from cpi_engine.inference.fixed_effects import has_many_levels
from cpi_engine.inference.outcomes import Response
from cpi_engine.score_models import Design

# Both are empirical. The features most like y get cosines of their ranks.
N_COSINES, MOST_CURVED = 6, 30
# Of a larger table, only the first rows of the design are used.
MOST_CELLS = 1 << 24
NO_FEATURE = -1


class Covariates(NamedTuple):
    """Holds `columns` by rows: the constant, the other `n_linear` − 1 linear ones, and the curves.

    `owner` is each column's feature. `used` picks the rows from the design's order, and `rows` from the sample's.
    A category with many levels has no columns, but its `levels`. So have the queries of a ranking.
    """

    columns: Floats
    owner: Ints
    n_linear: int
    levels: dict[int, Ints]
    used: Ints
    rows: Ints
    weight: Floats
    groupings: list[Ints]
    block_size: float


def covariates_of(sample: Sample, design: Design, row_weight: Floats, response: Response) -> Covariates:
    used = np.flatnonzero(row_weight[design.rows] > 0)
    used = used[: MOST_CELLS // (len(design.owner) + N_COSINES * min(len(design.features), MOST_CURVED) + 1)]
    rows = design.rows[used]
    linear: dict[int, Floats] = {NO_FEATURE: np.ones((1, len(rows)))}
    levels: dict[int, Ints] = {}
    if response.queries is not None:
        levels[NO_FEATURE] = np.unique(response.queries[rows], return_inverse=True)[1]
    ranks = {}
    for feature in design.features.tolist():
        if has_many_levels(design, feature):
            levels[feature] = np.unique(design.levels[feature][used], return_inverse=True)[1]
            continue
        columns = coded(sample, design, feature)
        linear[feature] = columns.linear.take(used, axis=1)
        if len(columns.ranks):
            ranks[feature] = columns.ranks[0, used]
    y = response.learnable[rows]
    centred = y - y.mean()
    frequencies = np.arange(1, N_COSINES + 1)[:, None]

    def cosines(feature: int, count: int) -> Floats:
        return np.cos((np.pi * frequencies[:count] * ranks[feature]).astype(np.float32))  # many times quicker so

    curved = list(ranks)
    if len(curved) > MOST_CURVED:
        curved.sort(key=lambda feature: float(np.linalg.norm(cosines(feature, 2) @ centred)))
        curved = sorted(curved[-MOST_CURVED:])
    n_linear = sum(map(len, linear.values()))
    all_columns = np.empty((n_linear + N_COSINES * len(curved), len(rows)))
    np.concatenate(list(linear.values()), out=all_columns[:n_linear])
    for start, feature in zip(range(n_linear, len(all_columns), N_COSINES), curved, strict=True):
        # Each cosine is smaller than the last, so that the ridge prefers smooth curves.
        np.divide(cosines(feature, N_COSINES), frequencies, out=all_columns[start : start + N_COSINES])
    sizes = [*map(len, linear.values()), *[N_COSINES] * len(curved)]
    groupings: list[Ints] = [np.unique(sets[used], return_inverse=True)[1] for sets in design.groupings]
    return Covariates(
        columns=all_columns,
        owner=np.repeat([*linear, *curved], sizes),
        n_linear=n_linear,
        levels=levels,
        used=used,
        rows=rows,
        weight=row_weight[rows] / row_weight[rows].mean(),
        groupings=groupings,
        block_size=np.bincount(groupings[-1]).mean() if design.is_ordered else np.inf,
    )
