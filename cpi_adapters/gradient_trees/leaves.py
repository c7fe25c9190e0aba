"""Leaves as class shares, and the proof that y is the one that the leaves were fitted to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.gradient_trees.rows import Rows

SHARES, NATIVE = "shares", "native"
UNKNOWN_SCALE = "The leaves confirm y only up to its scale, so y in other units than at training would go unnoticed."
# Fewer could follow any y by luck, since four constants are fitted to them.
MIN_TELLING_LEAVES = 12
# From each tree's in-bag weight and sums of y by node: whether y has its scale of training, or None if nothing tells.
ScaleCheck = Callable[[Sequence[np.ndarray], Sequence[np.ndarray]], bool | None]


@dataclass(frozen=True)
class NewtonSteps:
    """One tree's raw scores, nodes by `outputs`. `usual` marks the leaves under the model's common penalty."""

    score: np.ndarray
    outputs: tuple[int, ...]
    usual: np.ndarray


def wants_shares(leaves: str, targets: Sequence[cpi.Target]) -> bool:
    if leaves not in (SHARES, NATIVE):
        raise cpi.CPIError(f"Unknown leaves {leaves!r}. Choose from {SHARES!r}, {NATIVE!r}.")
    return leaves == SHARES and targets[0].classes is not None


def leaf_fields(values: np.ndarray, outputs: tuple[int, ...], targets: Sequence[cpi.Target]) -> dict[str, Any]:
    """A tree's `value` and `outputs`. The share of one class of two also gives the other's."""
    if targets[0].n_outputs != 2:
        return {"value": values, "outputs": outputs}
    both = {output ^ 1: 1 - column for output, column in zip(outputs, values.T, strict=True)}
    both |= zip(outputs, values.T, strict=True)
    return {"value": np.column_stack([both[output] for output in sorted(both)]), "outputs": sorted(both)}


def with_training(
    native: cpi.Forest,
    steps: Sequence[NewtonSteps],
    rows: Rows,
    bags: Sequence[np.ndarray],
    weights: Sequence[np.ndarray],
    *,
    shares: bool,
    must_follow: bool,
    on_scale: ScaleCheck,
) -> cpi.Forest:
    """The forest with each tree's verified bag and row weights.

    With `must_follow`, the model's settings promise plain Newton steps.
    """
    trees, sizes, sums = [], [], []
    for index, (tree, step, bag) in enumerate(zip(native.trees, steps, bags, strict=True)):
        weighted = bag * weights[index]
        sizes.append(rows.sums(index, weighted))
        sums.append(np.column_stack([rows.sums(index, weighted * rows.outcomes[output]) for output in step.outputs]))
        trees.append(tree.replace(in_bag=bag, row_count=rows.sums(index, bag), weight=sizes[-1]))
    forest = native.replace(trees=trees)
    if not _steps_follow_sums(steps, sizes, sums):
        if must_follow:
            raise cpi.DataMismatchError(
                "X reproduces the trees' counts, but y does not reproduce their leaves: it is in another order than "
                "at training, is another column, or the trees were fitted to residuals (base_margin, a later round, "
                "refit). Pass y exactly as it was fitted."
            )
        forest = cpi.load_forest(forest, rows.training.X, rows.training.y)  # the rough check, and its note
    elif sum(len(np.unique(step.score[step.usual], axis=0)) for step in steps) < MIN_TELLING_LEAVES:
        forest = cpi.load_forest(forest, rows.training.X, rows.training.y)
    elif forest.targets[0].classes is None:
        verdict = on_scale(sizes, sums)
        if verdict is False:
            raise cpi.DataMismatchError(
                "y follows the trees' leaves, but on another scale: it was shifted or rescaled, as by standardizing. "
                "Pass y exactly as it was fitted."
            )
        if verdict is None:
            forest = forest.replace(notes=[*forest.notes, UNKNOWN_SCALE])
    if shares:
        filled = [np.maximum(size, np.finfo(float).tiny)[:, None] for size in sizes]
        forest = with_shares(forest, steps, [total / size for total, size in zip(sums, filled, strict=True)])
    return forest.replace(record=cpi.Record(leaf_rule=forest.record.leaf_rule, y=rows.y))


def with_shares(forest: cpi.Forest, steps: Sequence[NewtonSteps], shares: Sequence[np.ndarray]) -> cpi.Forest:
    trees = [
        tree.replace(**leaf_fields(np.clip(share, 0, 1), step.outputs, forest.targets))
        for tree, step, share in zip(forest.trees, steps, shares, strict=True)
    ]
    return forest.replace(trees=trees, leaves=SHARES, record=cpi.Record(leaf_rule="within"))


def whole_rows(shares: np.ndarray, counts: np.ndarray) -> np.ndarray | None:
    """The shares, freed of rounding error, if each is a whole number of its leaf's rows."""
    rows = shares * counts
    exact = (np.abs(rows - rows.round()) <= 0.002 + 2e-6 * counts) & (rows > -0.5) & (rows < counts + 0.5)
    return rows.round() / np.maximum(counts, 1) if exact.all() else None


def nearly_equal(found: np.ndarray, expected: np.ndarray) -> bool:
    """As far as another unit or origin would show."""
    return bool(np.abs(found - expected).max() <= 0.01 * np.ptp(expected) + 1e-5 * np.abs(expected).max())


def cannot_invert() -> cpi.InBagError:
    return cpi.InBagError(
        "This model's leaves cannot be turned back into class shares exactly without its training data. Pass that "
        "to load_forest(model, X, y), or to cpi convert --data. Or score the trees as the library predicts, with "
        'load_forest(model, leaves="native") (--option leaves=native).'
    )


def _steps_follow_sums(steps: Sequence[NewtonSteps], sizes: Sequence[np.ndarray], sums: Sequence[np.ndarray]) -> bool:
    """Whether score = start + rate × (sum − mean × size) / (size + penalty) in all leaves of each output.

    Multiplied out, that is linear in the four constants, so they need not be known: model files lose some.
    """
    by_output: dict[int, list[np.ndarray]] = {}
    for step, size, total in zip(steps, sizes, sums, strict=True):
        for column, output in enumerate(step.outputs):
            leaves = np.column_stack([step.score[:, column], size, total[:, column]])
            by_output.setdefault(output, []).append(leaves[step.usual & (size > 0)])
    for leaves in by_output.values():  # type: ignore[assignment]
        score, size, total = np.concatenate(leaves).T
        if not len(score) or not np.ptp(score):
            continue
        mean, centred = total / size, score - score.mean()
        terms = np.column_stack([mean - mean.mean(), np.ones_like(size), centred / size, 1 / size])
        fit = np.linalg.lstsq(terms, centred, rcond=None)[0]
        if fit[2] > 0:  # a negative penalty, which would explain any scores if all leaves had one size
            terms[:, 2] = 0
            fit = np.linalg.lstsq(terms, centred, rcond=None)[0]
        # Gradients and scores are float32.
        slack = 1e-4 * centred.std() + 1e-6 * (np.abs(score).max() + abs(fit[0]) * np.abs(mean).max())
        if np.abs(terms @ fit - centred).max() > slack or (fit[0] <= 0 and len(set(mean)) > 4):
            return False
    return True
