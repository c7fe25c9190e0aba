"""XGBoost's row samplers. A row is in the bag if its uniform number is below the subsample rate.

All draw on one stream of 32-bit words from the Mersenne Twister. A tree's offset is the first word it takes.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from cpi_adapters.xgboost.document import JsonTree

LOW_63_BITS = np.uint64(2**63 - 1)


class Stream:
    """Holds only the words last asked for, since one tree can take two per row."""

    _words: np.ndarray

    def __init__(self) -> None:
        self._twister = np.random.RandomState()

    def start(self, seed: int) -> "Stream":
        self._seed, self._offset, self._words = seed % 2**32, 0, np.empty(0, np.uint64)
        self._twister.seed(self._seed)
        return self

    def words(self, offset: int, count: int) -> np.ndarray:
        if offset < self._offset:
            self.start(self._seed)
        lacking = offset + count - self._offset - len(self._words)
        if lacking > 0:
            fresh = self._twister.randint(0, 2**32, lacking, np.uint32)
            self._words, self._offset = np.append(self._words, fresh)[offset - self._offset :], offset
        return self._words[offset - self._offset :][:count]


class Congruential:
    """hist, and approx from 2.0: one word seeds a multiplicative generator that takes a step per row."""

    words_taken = 1

    def __init__(self, n_rows: int) -> None:
        self.n_rows = n_rows
        self.powers = np.cumprod(np.full(n_rows + n_rows // 256 + 64, 16807, np.uint64))

    def uniform(self, stream: Stream, offset: int) -> np.ndarray:
        return self.for_words(stream.words(offset, 1), slice(self.n_rows))[0]

    def for_words(self, words: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        """Words by rows."""
        return self.states(words, rows).view(np.int64) * 2.0**-63

    def states(self, words: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        return np.maximum(words, np.uint64(1))[:, None] * self.powers[rows] & LOW_63_BITS


class Rejecting:
    """The same under C++ libraries that discard 1 draw in 1024, as Microsoft's does from XGBoost 3.0.

    Each thread starts at the draw of its first row, so the result depends on the number of threads.
    """

    words_taken = 1

    def __init__(self, base: Congruential, n_threads: int) -> None:
        self.base, self.n_threads = base, n_threads

    def uniform(self, stream: Stream, offset: int) -> np.ndarray:
        draws = self.base.states(stream.words(offset, 1), slice(None))[0] - np.uint64(1)
        kept, rows = np.flatnonzero(draws < np.uint64(1023 * 2**53)), np.arange(self.base.n_rows)
        firsts = np.arange(self.n_threads) * (len(rows) // self.n_threads)
        shifts = np.repeat(np.searchsorted(kept, firsts) - firsts, np.diff(firsts, append=len(rows)))
        return draws[kept[rows + shifts]] // np.uint64(1023) * 2.0**-53


class Direct:
    """exact, and approx before 2.0: two words per row."""

    def __init__(self, n_rows: int) -> None:
        self.words_taken = 2 * n_rows

    def uniform(self, stream: Stream, offset: int) -> np.ndarray:
        words = stream.words(offset, self.words_taken)
        return words[0::2] * 2.0**-64 + words[1::2] * 2.0**-32


Sampler = Congruential | Rejecting | Direct


def layouts(
    trees: Sequence[JsonTree], output_groups: Sequence[int], taken: int, first: int
) -> Iterator[tuple[int, ...]]:
    """The trees' offsets under each known release and method, given the first tree's."""
    count, output_group = np.arange(len(trees)), np.array(output_groups)
    known = [count * taken, count * (taken + 1), output_group * taken]
    # From 3.3 column sampling takes a word per tree, per level and per node above max_depth, as far as it is on.
    deepest = max(int(tree.depth.max()) for tree in trees)
    for limit in (deepest, deepest + 1):
        draws = np.array([[1, min(tree.depth.max() + 1, limit), (tree.depth < limit).sum()] for tree in trees])
        # approx samples rows, columns and levels once for all trees of a class.
        by_output_group = draws.reshape(output_group.max() + 1, -1, 3)
        shared = np.column_stack([by_output_group[:, :, :2].max(axis=1), by_output_group[:, :, 2].sum(axis=1)])
        for sampled in product((0, 1), repeat=3):
            for taking, owner in ((draws, count), (shared, output_group)):
                gaps = taken + taking @ sampled
                known.append((np.cumsum(gaps) - gaps)[owner])
    return iter(dict.fromkeys(tuple((first + offsets).tolist()) for offsets in known))
