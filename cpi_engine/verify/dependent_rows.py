"""Signs that rows are not independent, though nobody said so.

They are sought in the residuals of a linear model. A flexible model would have learnt a cluster's own level from its
other rows, and so have hidden it.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import chdtrc, ndtr

from cpi_engine.arrays import Floats
from cpi_engine.data import Sample, mid_ranks

MOST_ROWS, MOST_PREDICTORS, MOST_SEARCHED = 20_000, 30, 200
FEWEST_SETS, N_BLOCKS = 20, 20
# A sign must lie this many standard errors from 0, and explain at least this share of the residuals' variance.
LEAST_Z, LEAST_SHARE = 3.5, 0.03
CONSEQUENCE = "Pure noise can then pass for a needed feature."


def signs_of_dependent_rows(sample: Sample, names: Sequence[str]) -> Iterator[str]:
    """`names` are those of the sample's features."""
    if sample.n_rows < 3 * FEWEST_SETS:
        return
    searched = range(min(len(sample.features), MOST_SEARCHED))
    ranks = np.nan_to_num([sample.columns.mid_ranks(each)[:MOST_ROWS] for each in searched], nan=0)
    y = sample.y[0, :MOST_ROWS]
    classes = sample.targets[0].classes is not None
    residuals = _residuals(ranks, (y == np.bincount(y.astype(int)).argmax()) * 1.0 if classes else mid_ranks(y))
    if residuals.std() < 1e-9:
        return
    residuals /= residuals.std()
    for feature in searched:
        if _marks_clusters(sample, feature, ranks, residuals):
            yield (
                f"Rows with the same {names[feature]!r} resemble each other, as those of one patient or place do. "
                f"{CONSEQUENCE} If they belong together, pass their labels as clusters= (--clusters) to explain."
            )
            return
    sorted_by_y = np.count_nonzero(np.diff(y)) < len(np.unique(y)) if classes else _is_sorted(y)
    if not sorted_by_y and _follow_neighbours(residuals, any(np.ptp(each) and _is_sorted(each) for each in ranks)):
        yield (
            "Neighbouring rows resemble each other, as in a time series or in a table sorted by patient. "
            f"{CONSEQUENCE} Pass their times as order= (--order) to explain, or their labels as clusters= "
            "(--clusters). If the rows are independent and were only sorted, the result holds as it is."
        )


def signs_of_recognized_rows(sample: Sample, stand_ins: Sequence[tuple[int, int]]) -> Iterator[str]:
    """For pairs of a column and a stand-in: does the second predict the first only by telling which cluster it is?"""
    for column, stand_in in stand_ins[:MOST_SEARCHED] if sample.n_rows >= 3 * FEWEST_SETS else ():
        # A square is a rough guide to its root, but that is no sign, since the other way round is smooth.
        is_curve = _has_sets(sample, column) and not _is_rough_guide(sample, column, stand_in)
        if not is_curve and _is_rough_guide(sample, stand_in, column):
            yield (
                f"{sample.names[stand_in]!r} may predict {sample.names[column]!r} only by telling which patient or "
                "place a row is from. If rows belong together so, pass their labels as clusters= (--clusters)."
            )
            return


def _is_rough_guide(sample: Sample, feature: int, target: int) -> bool:
    ranks = np.nan_to_num([sample.columns.mid_ranks(each)[:MOST_ROWS] for each in (target, feature)], nan=0)
    residuals = _residuals(ranks[1:], ranks[0])
    return bool(residuals.std() > 1e-9) and _marks_clusters(sample, feature, ranks, residuals / residuals.std())


def _has_sets(sample: Sample, feature: int) -> bool:
    """Many values, which repeat."""
    return FEWEST_SETS <= len(sample.columns.distinct(feature)[1]) <= sample.n_rows / 1.5


def _residuals(ranks: Floats, y: Floats) -> Floats:
    centred, y = ranks - ranks.mean(axis=1, keepdims=True), y - y.mean()
    strength = np.abs(centred @ y) / (np.linalg.norm(centred, axis=1) + 1e-12)
    chosen = centred[np.argsort(-strength)[: min(MOST_PREDICTORS, len(y) // 10)]]
    return y - np.linalg.lstsq(chosen @ chosen.T, chosen @ y, rcond=1e-9)[0] @ chosen


def _is_sorted(values: Floats) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())


def _marks_clusters(sample: Sample, feature: int, ranks: Floats, residuals: Floats) -> bool:
    """Whether the residuals agree among rows with one value of the feature, and that is not just its own effect.

    For a measured number, an effect would be smooth. A label can have any effect, so another column must be constant
    along with it.
    """
    if not _has_sets(sample, feature):
        return False
    kind = sample.columns.distinct(feature)[0]
    _, first, sets, counts = np.unique(kind[:MOST_ROWS], return_index=True, return_inverse=True, return_counts=True)
    if np.count_nonzero(counts > 1) < FEWEST_SETS:
        return False
    means = np.bincount(sets, residuals) / counts
    within = ((residuals - means[sets]) ** 2).sum() / (len(sets) - len(counts)) + 1e-12
    curvature = np.diff(means, 2) ** 2
    chi_squares = np.minimum(curvature / (within * np.convolve(1 / counts, [1, 4, 1], "valid")), 9)
    # Overlapping differences have a variance of about 4 each, and the median of a χ² is 0.455.
    is_rough = chi_squares.mean() > 1 + (LEAST_Z + 0.5) * np.sqrt(4 / len(chi_squares))
    if not is_rough or np.median(curvature) / (6 * 0.455) < LEAST_SHARE:
        return False
    values = sample.columns.dense(feature)[first]
    is_label = sample.features[feature].is_categorical or bool((np.diff(values) == 1).mean() > 0.9)
    constant = [other for other in ranks if np.ptp(other) and np.array_equal(other[first][sets], other)]
    return not is_label or any(not np.array_equal(other, ranks[feature]) for other in constant)


def _follow_neighbours(residuals: Floats, sorted_by_a_column: bool) -> bool:
    """In a table that is sorted by a column, slow changes may be that column's own curved effect."""
    n_rows = len(residuals)
    blocks = np.arange(n_rows) * N_BLOCKS // n_rows
    means = np.bincount(blocks, residuals) / np.bincount(blocks)
    if sorted_by_a_column:
        centres = np.bincount(blocks, np.arange(n_rows)) / np.bincount(blocks)
        residuals = residuals - np.interp(np.arange(n_rows), centres, means)
    elif means.var() > LEAST_SHARE and chdtrc(N_BLOCKS - 1, means.var() * n_rows) < ndtr(-LEAST_Z) * 10:
        return True
    correlation = residuals[1:] @ residuals[:-1] / (residuals @ residuals)
    return bool(correlation > max(LEAST_Z / np.sqrt(n_rows), 3 * LEAST_SHARE))
