"""The search for the seed, sampler and offsets that reproduce every tree's covers."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import takewhile

import numpy as np

from cpi_adapters.xgboost.covers import Covers, Rates
from cpi_adapters.xgboost.document import JsonModel
from cpi_adapters.xgboost.sampler import Congruential, Direct, Rejecting, Sampler, Stream, layouts

SMALL_SEEDS, SMALLEST_SEEDS = 20_000, 128
MOST_THREADS, USUAL_THREADS = 128, (1, 2, 4, 6, 8, 12, 16, 20, 24, 32)
ROW_DRAWS_PER_SEARCH = 10_000_000
DECISIVE_BITS = 30
# A search may cost as much as this many full trials of a bag, and a few more for each tree that there is to explain.
MOST_TRIALS, TRIALS_PER_TREE = 20_000, 50
# A probe of this many rows and words costs about as much as a trial.
PROBED_PER_TRIAL = 10_000
# The trees' offsets, and the rates at which they all fit.
Fit = tuple[Sequence[int], Rates]


class BagSearch:
    def __init__(self, model: JsonModel, covers: Sequence[Covers], stated_rates: Sequence[float]) -> None:
        self.model, self.covers, self.stream = model, covers, Stream()
        self.n_rows, self.likely = len(covers[0].nodes), covers[0].likely_rates()
        self.stated_rates = [float(np.float32(rate)) for rate in stated_rates if self.likely[0] < rate < self.likely[1]]
        self.trials_left: float = 0
        self.layouts = cache(lambda *how: list(layouts(model.trees, model.output_groups, *how)))
        self.usual, self.direct = Congruential(self.n_rows), Direct(self.n_rows)

    def with_stated(self, seeds: Iterable[int]) -> list[np.ndarray] | None:
        self.trials_left = MOST_TRIALS / 2 + TRIALS_PER_TREE * len(self.covers)
        samplers: list[Sampler] = [self.usual, self.direct]
        samplers += [Rejecting(self.usual, threads) for threads in range(1, min(MOST_THREADS, self.n_rows) + 1)]
        for seed in seeds:
            for sampler in samplers:
                if (bags := self._replay(seed, sampler, least_bits=0)) is not None:
                    return bags
        return None

    def with_small_seeds(self) -> list[np.ndarray] | None:
        """Among so many, one may fit tiny trees by luck. So the covers must be decisive."""
        self.trials_left = MOST_TRIALS + TRIALS_PER_TREE * len(self.covers)
        for seed, sampler in takewhile(lambda _: self.trials_left > 0, self._small_seeds()):
            if (bags := self._replay(seed, sampler, least_bits=DECISIVE_BITS)) is not None:
                return bags
        return None

    def _small_seeds(self) -> Iterator[tuple[int, Sampler]]:
        for start in range(0, SMALL_SEEDS, SMALLEST_SEEDS):
            words = np.concatenate([self.stream.start(start + step).words(0, 2) for step in range(SMALLEST_SEEDS)])
            for step in np.unique(self._probed(0, words, self.likely) // 2).tolist():
                yield start + step, self.usual
        affordable = ROW_DRAWS_PER_SEARCH // (self.n_rows + 2000)
        yield from ((seed, self.direct) for seed in range(max(affordable, SMALLEST_SEEDS)))
        for seed in range(min(affordable, SMALLEST_SEEDS)):
            yield from ((seed, Rejecting(self.usual, threads)) for threads in USUAL_THREADS if threads <= self.n_rows)

    def _replay(self, seed: int, sampler: Sampler, least_bits: float) -> list[np.ndarray] | None:
        self.stream.start(seed)
        for offsets, (low, high) in self._fits(sampler, scan_start=not least_bits and sampler is self.usual):
            # Trees that share a bag are no separate evidence.
            if (
                least_bits
                and sum(dict(zip(offsets, (each.bits for each in self.covers), strict=True)).values()) < least_bits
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
