"""Replaying XGBoost's row samplers: the search for the seed, sampler and offsets that give every tree's covers.

A row is in the bag if its uniform number is below the subsample rate. All samplers draw on one stream of 32-bit words
from the Mersenne Twister. A tree's offset is the first word that it takes.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import product, takewhile

import numpy as np

from cpi_adapters.xgboost.document import JsonModel, JsonTree

LOW_63_BITS = np.uint64(2**63 - 1)
# Rates r with low < r <= high.
Rates = tuple[float, float]
ROWS_PROBED = 200
SMALL_SEEDS, TINY_SEEDS = 20_000, 128
MAX_THREADS, USUAL_THREADS = 128, (1, 2, 4, 6, 8, 12, 16, 20, 24, 32)
ROW_DRAWS_PER_SEARCH = 10_000_000
DECISIVE_BITS = 30
# A search may cost as much as this many full trials of a bag, and a few more for each tree that there is to explain.
MAX_TRIALS, TRIALS_PER_TREE = 20_000, 50
# A probe of this many rows and words costs about as much as a trial.
PROBED_PER_TRIAL = 10_000
# The trees' offsets, and the rates at which they all fit.
Fit = tuple[Sequence[int], Rates]


class WordStream:
    """Holds only the words last asked for, since one tree can take two per row."""

    _words: np.ndarray

    def __init__(self) -> None:
        self._twister = np.random.RandomState()

    def start(self, seed: int) -> "WordStream":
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

    def uniform(self, stream: WordStream, offset: int) -> np.ndarray:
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

    def uniform(self, stream: WordStream, offset: int) -> np.ndarray:
        draws = self.base.states(stream.words(offset, 1), slice(None))[0] - np.uint64(1)
        kept, rows = np.flatnonzero(draws < np.uint64(1023 * 2**53)), np.arange(self.base.n_rows)
        firsts = np.arange(self.n_threads) * (len(rows) // self.n_threads)
        shifts = np.repeat(np.searchsorted(kept, firsts) - firsts, np.diff(firsts, append=len(rows)))
        return draws[kept[rows + shifts]] // np.uint64(1023) * 2.0**-53


class Direct:
    """exact, and approx before 2.0: two words per row."""

    def __init__(self, n_rows: int) -> None:
        self.words_taken = 2 * n_rows

    def uniform(self, stream: WordStream, offset: int) -> np.ndarray:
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


class Covers:
    """`mass` is each row's weight times its hessian, and `nodes` its leaf. `stored` is 0 at splits."""

    def __init__(self, nodes: np.ndarray, mass: np.ndarray, stored: np.ndarray) -> None:
        self.nodes, self.mass, self.stored = nodes, mass, stored
        self.slack = 1e-3 * mass.mean() + 2e-6 * stored  # float32

    def sums(self, by_row: np.ndarray) -> np.ndarray:
        return np.bincount(self.nodes, by_row, len(self.stored))

    def fit(self, bag: np.ndarray) -> bool:
        return bool((np.abs(self.sums(self.mass * bag) - self.stored) <= self.slack).all())

    def can_be_filled(self) -> bool:
        return bool((self.sums(self.mass) >= self.stored - self.slack).all())

    def narrowed(self, uniform: np.ndarray, rates: Rates) -> Rates | None:
        """The part of `rates` at which the numbers reproduce every cover, or None."""
        low, high = rates
        bag = uniform <= low
        open_rows = np.flatnonzero(~bag & (uniform < high))
        if len(open_rows):
            open_rows = open_rows[np.argsort(uniform[open_rows])]
            totals = (self.mass * bag).sum() + np.append(0, np.cumsum(self.mass[open_rows]))
            bag[open_rows[: np.argmin(np.abs(totals - self.stored.sum()))]] = True
            telling = open_rows[self.mass[open_rows] > 2 * self.slack[self.nodes[open_rows]]]
            low, high = (
                uniform[telling[bag[telling]]].max(initial=low),
                uniform[telling[~bag[telling]]].min(initial=high),
            )
        return (low, high) if self.fit(bag) else None

    def likely_rates(self) -> Rates:
        """Six standard errors around the share of the mass that is in the bag."""
        share, error = self.stored.sum() / self.mass.sum(), 3 * np.sqrt((self.mass**2).sum()) / self.mass.sum()
        return max(share - error, 0.0), min(share + error, 1.0)

    @cached_property
    def bits(self) -> float:
        """About how many bits of luck a wrong bag would need to fit."""
        rate = min(self.stored.sum() / self.mass.sum(), 1)
        return float(np.log2(1 + 2 * np.pi * rate * (1 - rate) * self.sums(self.mass > 0)).sum() / 2)

    @cached_property
    def probe(self) -> np.ndarray:
        """The rows of the smallest leaves, which reject most wrong bags cheaply."""
        sizes = self.sums(np.ones(len(self.nodes)))
        smallest = np.argsort(sizes)[np.count_nonzero(sizes == 0) :]
        return np.flatnonzero(
            np.isin(self.nodes, smallest[: 1 + np.searchsorted(np.cumsum(sizes[smallest]), ROWS_PROBED)])
        )

    def pass_probe(self, uniform: np.ndarray, rates: Rates) -> np.ndarray:
        """For candidates by `probe` rows: which candidates could fit."""
        leaves, position = np.unique(self.nodes[self.probe], return_inverse=True)
        masses = (position[:, None] == np.arange(len(leaves))) * self.mass[self.probe, None]
        least, most, stored = (uniform <= rates[0]) @ masses, (uniform < rates[1]) @ masses, self.stored[leaves]
        return ((least <= stored + self.slack[leaves]) & (most >= stored - self.slack[leaves])).all(axis=1)


class BagSearch:
    def __init__(self, model: JsonModel, covers: Sequence[Covers], stated_rates: Sequence[float]) -> None:
        self.model, self.covers, self.stream = model, covers, WordStream()
        self.n_rows, self.likely = len(covers[0].nodes), covers[0].likely_rates()
        self.stated_rates = [float(np.float32(rate)) for rate in stated_rates if self.likely[0] < rate < self.likely[1]]
        self.trials_left: float = 0
        self.layouts = cache(lambda *how: list(layouts(model.trees, model.output_groups, *how)))
        self.usual, self.direct = Congruential(self.n_rows), Direct(self.n_rows)

    def with_stated(self, seeds: Iterable[int]) -> list[np.ndarray] | None:
        self.trials_left = MAX_TRIALS / 2 + TRIALS_PER_TREE * len(self.covers)
        samplers: list[Sampler] = [self.usual, self.direct]
        samplers += [Rejecting(self.usual, threads) for threads in range(1, min(MAX_THREADS, self.n_rows) + 1)]
        for seed in seeds:
            for sampler in samplers:
                if (bags := self._replay(seed, sampler, lowest_bits=0)) is not None:
                    return bags
        return None

    def with_small_seeds(self) -> list[np.ndarray] | None:
        """Among so many, one may fit tiny trees by luck. So the covers must be decisive."""
        self.trials_left = MAX_TRIALS + TRIALS_PER_TREE * len(self.covers)
        for seed, sampler in takewhile(lambda _: self.trials_left > 0, self._small_seeds()):
            if (bags := self._replay(seed, sampler, lowest_bits=DECISIVE_BITS)) is not None:
                return bags
        return None

    def _small_seeds(self) -> Iterator[tuple[int, Sampler]]:
        for start in range(0, SMALL_SEEDS, TINY_SEEDS):
            words = np.concatenate([self.stream.start(start + step).words(0, 2) for step in range(TINY_SEEDS)])
            for step in np.unique(self._probed(0, words, self.likely) // 2).tolist():
                yield start + step, self.usual
        affordable = ROW_DRAWS_PER_SEARCH // (self.n_rows + 2000)
        yield from ((seed, self.direct) for seed in range(max(affordable, TINY_SEEDS)))
        for seed in range(min(affordable, TINY_SEEDS)):
            yield from ((seed, Rejecting(self.usual, threads)) for threads in USUAL_THREADS if threads <= self.n_rows)

    def _replay(self, seed: int, sampler: Sampler, lowest_bits: float) -> list[np.ndarray] | None:
        self.stream.start(seed)
        for offsets, (low, high) in self._fits(sampler, scan_start=not lowest_bits and sampler is self.usual):
            # Trees that share a bag are no separate evidence.
            if (
                lowest_bits
                and sum(dict(zip(offsets, (each.bits for each in self.covers), strict=True)).values()) < lowest_bits
            ):
                continue
            # Rows without weight leave a little room. The simplest rate in it is the likeliest.
            simple = [float(np.float32(round((low + high) / 2, digits))) for digits in range(1, 8)]
            rate = next(rate for rate in (*self.stated_rates, *simple, high) if low < rate <= high)
            return [sampler.uniform(self.stream, offset) < rate for offset in offsets]
        return None

    def _fits(self, sampler: Sampler, scan_start: bool) -> Iterator[Fit]:
        """First the known layouts. Where other settings also drew on the stream, each offset is searched for."""
        firsts = [first for first in (0, 1) if self._narrowed(sampler, 0, first, self.likely)]
        for rates in [(np.nextafter(rate, 0), rate) for rate in self.stated_rates] + [self.likely]:
            for first in firsts:
                for offsets in self.layouts(sampler.words_taken, first):
                    if fit := self._follow(sampler, rates, offsets):
                        yield fit
        if (firsts or scan_start) and (fit := self._scan(sampler)):
            yield fit

    def _follow(self, sampler: Sampler, rates: Rates, offsets: Sequence[int]) -> Fit | None:
        for index, offset in enumerate(offsets):
            if (narrower := self._narrowed(sampler, index, offset, rates)) is None:
                return None
            rates = narrower
        return offsets, rates

    def _scan(self, sampler: Sampler) -> Fit | None:
        offsets: list[int] = []
        rates, width = self.likely, int(self.model.parameters["num_feature"])
        for index in range(len(self.covers)):
            n_nodes = len(self.model.trees[max(index - 1, 0)].ids)
            start = offsets[-1] + sampler.words_taken if offsets else 0
            if sampler is self.usual:
                window = start + self._probed(
                    index, self.stream.words(start, min(2 * n_nodes * width + 64, 50_000)), rates
                )
            else:
                window = start + np.arange(2 * n_nodes + 64)
            hits = []
            for offset in offsets[-1:] + window.tolist():
                if narrower := self._narrowed(sampler, index, offset, rates):
                    hits.append((offset, narrower))
                    if self.covers[index].bits >= DECISIVE_BITS:
                        break
            if len(hits) != 1:
                return None
            offsets.append(hits[0][0])
            rates = hits[0][1]
        return offsets, rates

    def _narrowed(self, sampler: Sampler, index: int, offset: int, rates: Rates) -> Rates | None:
        self.trials_left -= 1
        if self.trials_left < 0:
            return None
        return self.covers[index].narrowed(sampler.uniform(self.stream, offset), rates)

    def _probed(self, index: int, words: np.ndarray, rates: Rates) -> np.ndarray:
        """The positions of the words that are worth a full trial."""
        covers = self.covers[index]
        self.trials_left -= len(words) * len(covers.probe) / PROBED_PER_TRIAL
        if self.trials_left < 0:
            return np.empty(0, np.intp)
        batches = np.array_split(words, 1 + len(words) * len(covers.probe) // 2**22)
        passing = [covers.pass_probe(self.usual.for_words(batch, covers.probe), rates) for batch in batches]
        return np.flatnonzero(np.concatenate(passing))
