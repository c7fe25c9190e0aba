"""Each row's prediction, split among groups of columns: Shapley values against the rows of a background.

All rows walk from the same few donors in the same orders, so a row's values do not depend on which others are asked
for. One typical row of the background also walks from all the others. What the few donors get wrong for it is added to
every row. The values then add up exactly, and are exact for a model without interactions.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Unit
from cpi_engine.engine.whole_model.baseline import BLOCK_ROWS
from cpi_engine.engine.whole_model.predictor import Predictor, ScoredRows, hosted
from cpi_engine.engine.whole_model.walks import AllOrders, Walks, predictions_on, walks_per_block
from cpi_engine.parallel.workers import Workers

# All subsets and all of the background are taken if that asks for at most so many predictions for each donor.
EXACT_STEPS = 64


class Parts(NamedTuple):
    """`values` and their standard `errors` are rows by groups. `n_donors` is None if they are exact."""

    base: float
    predictions: Floats
    values: Floats
    errors: Floats
    n_donors: int | None


def split_predictions(
    scored: ScoredRows,
    background: Ints,
    groups: Sequence[Unit],
    output: int,
    n_donors: int,
    seed: int,
    workers: Workers,
) -> Parts:
    """Split one output for the `scored` rows. The predictor holds these and the `background` in one table."""
    rng = np.random.default_rng(seed)
    is_read = np.array([scored.predictor.reads(group) for group in groups])
    is_read[0] |= not is_read.any()
    read = [group for group, reads in zip(groups, is_read, strict=True) if reads]
    donors = rng.permutation(background)
    walks: Walks | AllOrders = AllOrders(len(read))
    if is_exact := walks.n_steps * len(donors) <= EXACT_STEPS * n_donors:
        n_donors = len(donors)
    else:
        donors = np.tile(donors, -(-n_donors // len(donors)))
        n_donors = len(donors) if len(background) < n_donors else n_donors
        walks = Walks.drawn(n_donors, len(read), rng)

    values, errors = np.zeros((2, len(scored.rows), len(groups)))
    with hosted([scored], workers) as ((predictor,), workers):
        every = np.union1d(scored.rows, background)
        blocks = np.split(every, range(BLOCK_ROWS, len(every), BLOCK_ROWS))
        by_output = np.concatenate(workers.all_of(predictor.predict, blocks, "predictions"))
        of_rows, of_background = (by_output[np.searchsorted(every, rows), output] for rows in (scored.rows, background))
        size = walks_per_block(walks.n_steps, read, by_output.shape[1])
        splitter = _Splitter(predictor, read, walks, output, n_donors, size)

        typical = background[np.abs(of_background - of_background.mean()).argmin()]
        by_few = splitter.credits(np.full(n_donors, typical), donors[:n_donors])
        step = max(size // n_donors, 1)
        others = np.split(donors, range(n_donors, len(donors), step * n_donors))[1:]
        sums = workers.map(partial(splitter.total, typical), others, "background")
        by_all = sum(sums, by_few.sum(axis=0)) / len(donors)

        spans = [slice(start, start + step) for start in range(0, len(scored.rows), step)]
        beyond = partial(splitter.beyond, by_few, donors[:n_donors])
        by_span = workers.map(beyond, [scored.rows[span] for span in spans], "rows")
        for span, (mean, error) in zip(spans, by_span, strict=True):
            values[span, is_read] = by_all + mean
            errors[span, is_read] = 0 if is_exact else error
    return Parts(float(of_background.mean()), of_rows, values, errors, None if is_exact else n_donors)


@dataclass(frozen=True)
class _Splitter:
    predictor: Predictor
    groups: Sequence[Unit]
    walks: Walks | AllOrders
    output: int
    n_walks: int
    block_size: int

    def credits(self, rows: Ints, donors: Ints) -> Floats:
        """Return pairs of a row and a donor by groups. The pairs take the walks in turn."""
        found = []
        for some in np.split(np.arange(len(rows)), range(self.block_size, len(rows), self.block_size)):
            walks = self.walks.part(some % self.n_walks)
            predictions = predictions_on(walks, self.predictor, self.groups, rows[some], donors[some])
            found.append(walks.credit(predictions[:, :, self.output]))
        return np.concatenate(found)

    def total(self, row: int, donors: Ints) -> Floats:
        return self.credits(np.full(len(donors), row), donors).sum(axis=0)

    def beyond(self, typical: Floats, donors: Ints, rows: Ints) -> tuple[Floats, Floats]:
        """Return how far these rows' credits lie above the `typical` row's on average, and the standard errors."""
        credits = self.credits(np.repeat(rows, len(donors)), np.tile(donors, len(rows)))
        gaps = credits.reshape(len(rows), len(donors), -1) - typical
        return gaps.mean(axis=1), gaps.std(axis=1) / np.sqrt(len(donors))
