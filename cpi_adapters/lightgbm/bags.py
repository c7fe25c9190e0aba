"""Replaying LightGBM's row sampler."""

from collections.abc import Iterator
from itertools import product
from math import ceil

import numpy as np

import cpi_engine as cpi
from cpi_adapters.gradient_trees.rows import WAYS_OUT, Rows, UnverifiedBagsError
from cpi_adapters.lightgbm.text import TextModel

BLOCK, STEPS = 1024, 32768
MULTIPLIER, INCREMENT = 214013, 2531011


def recover_bags(model: TextModel, rows: Rows, in_bag: np.ndarray | None) -> list[np.ndarray]:
    """Each tree's mask, verified against the row count of every leaf."""
    for bags in _replays(model, rows) if in_bag is None else [rows.checked_masks(in_bag)]:
        counted = ((index, tree.count) for index, tree in enumerate(model.trees) if tree.count is not None)
        if all(np.array_equal(rows.sums(index, bags[index]), count) for index, count in counted):
            return bags
    raise UnverifiedBagsError(
        f"The {'replayed' if in_bag is None else 'given'} bags do not reproduce the trees' row counts. X and y must "
        "be the training data in its original order, not shuffled or filtered, with the same dtypes. If they are, "
        "LightGBM may have bundled sparse columns that overlap in a few rows: refit with enable_bundle=False. Or "
        f"sampling was changed during training, was by query or was distributed: {WAYS_OUT}"
    )


def samples_rows(model: TextModel) -> bool:
    return model.number("bagging_freq") > 0 and min(_fractions(model)) < 1


def _fractions(model: TextModel) -> tuple[float, ...]:
    """For negative and positive rows, or for all."""
    balanced = model.number("neg_bagging_fraction"), model.number("pos_bagging_fraction")
    return balanced if model.objective == "binary" and min(balanced) < 1 else (model.number("bagging_fraction"),)


def _replays(model: TextModel, rows: Rows) -> Iterator[list[np.ndarray]]:
    if model.parameters.get("data_sample_strategy") == "goss":
        raise cpi.InBagError(
            f"GOSS samples rows by their gradients, which cannot be replayed. Refit with bagging, {WAYS_OUT}"
        )
    if not samples_rows(model):
        yield [np.ones(rows.n, bool)] * len(model.trees)
        return
    fractions = _fractions(model)
    # The file rounds fractions to 6 digits, which can move a cut-off by one.
    for shifts in product((0, 1, -1), repeat=len(fractions)):
        cutoffs = np.array([ceil(STEPS * fraction) + shift for fraction, shift in zip(fractions, shifts, strict=True)])
        yield _replay(model, rows.n, cutoffs[rows.y[0].astype(int)] if len(cutoffs) > 1 else cutoffs[0])


def _replay(model: TextModel, n_rows: int, cutoff: np.ndarray) -> list[np.ndarray]:
    """Each block of rows has its own linear congruential generator, which takes one step per row and draw."""
    powers = np.cumprod(np.full(BLOCK, MULTIPLIER, np.uint32), dtype=np.uint32)
    offsets = (np.cumsum(powers, dtype=np.uint32) - powers + np.uint32(1)) * np.uint32(INCREMENT)
    last_rows = np.minimum(np.arange(BLOCK, n_rows + BLOCK, BLOCK), n_rows) - 1
    states = (int(model.number("bagging_seed")) + np.arange(len(last_rows))).astype(np.uint32)
    bags: list[np.ndarray] = []
    for index in range(len(model.trees)):
        # A draw that happens to keep every row is the last one.
        due = index % (model.trees_per_round * int(model.number("bagging_freq"))) == 0
        if not bags or (due and not bags[-1].all()):
            values = (states[:, None] * powers + offsets).ravel()[:n_rows]
            states = values[last_rows]
            bags.append((values >> 16 & (STEPS - 1)) < cutoff)
        else:
            bags.append(bags[-1])
    return bags
