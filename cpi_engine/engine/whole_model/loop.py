"""The loop over units, and within it over blocks of rows."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import RowStructure, Unit
from cpi_engine.engine.dependence import DependenceLoop
from cpi_engine.engine.study import Study
from cpi_engine.engine.whole_model.baseline import Baseline
from cpi_engine.engine.whole_model.effects import Effects, local_effects
from cpi_engine.engine.whole_model.estimates import N_RESAMPLED_SETS, Estimates, Estimator, Exchanged
from cpi_engine.engine.whole_model.exchange import Cases, Changes, Exchange, Sums, tested_outputs
from cpi_engine.engine.whole_model.predictor import ScoredRows, hosted
from cpi_engine.parallel.workers import Workers
from cpi_engine.results import holm, inference_table, verdicts
from cpi_engine.sampling import ConditionalDonors, Neighbourhoods
from cpi_engine.score_models import MOST_COLUMNS, MOST_INDICATORS, CrossFitting, Design

# How many numbers are held at once: for all cases of a batch of units, and while one block is predicted.
BATCH_NUMBERS, BLOCK_NUMBERS = 1 << 24, 1 << 21
MOST_BLOCK_ROWS, MOST_CURVES = 1024, 128


class Findings(NamedTuple):
    """The table of an `Explanation`; and by unit, the rise in loss for each row and under each lane of donors."""

    table: pd.DataFrame
    by_row: Floats | None
    by_lane: Floats


class ModelLoop:
    """A model that is ready to be explained. The study's sample describes X itself, whatever the model makes of it.

    The study's units may still be changed, as for automatic groups.
    """

    def __init__(
        self,
        study: Study,
        folds: Sequence[ScoredRows],
        structure: RowStructure,
        workers: Workers,
        n_donors: int,
        score_model: Any,
    ) -> None:
        self.study, self.folds, self.structure, self.workers, self.n_donors = study, folds, structure, workers, n_donors
        self.baseline = Baseline(study, folds, workers)
        self.models = CrossFitting(Design(study.sample, structure, self._candidates()), score_model)
        self.free = Neighbourhoods(structure.shuffled)
        self.dependence = DependenceLoop(self.models, study.sample.names, workers)

    def run(self, alpha: float, per_row: bool) -> Findings:
        study, estimator = self.study, Estimator(self.study, self.baseline, self.structure, self.models)
        estimates, by_lane = [Estimates()] * len(study.units), np.zeros((len(study.units), self.n_donors))
        by_row = np.zeros((len(study.units), study.sample.n_rows)) if per_row and study.loss.has_row_values else None
        for batch in self._batches(study.units):
            exchanged = self._exchange([study.units[position] for position in batch])
            results = self.workers.map(estimator.estimate, exchanged, "tests")
            for position, (found, rises, lanes) in zip(batch, results, strict=True):
                estimates[position], by_lane[position] = found, lanes
                if by_row is not None:
                    by_row[position] = rises
            del exchanged  # before the next batch takes its room
        if by_row is not None:
            by_row[:, self.baseline.n_cases == 0] = np.nan
        return Findings(
            self._table(pd.DataFrame(estimates, study.names), estimator.variances([])[1], alpha), by_row, by_lane
        )

    def effects(self, features: Sequence[int]) -> dict[int, Effects]:
        """Of those that some model reads."""
        read = [each for each in features if self._reads(Unit("", (each,)))]
        size, found = max(MOST_CURVES // self.baseline.predictions.shape[1], 1), dict[int, Effects]()
        for batch in (read[start : start + size] for start in range(0, len(read), size)):
            own = local_effects(self.study.sample, self.models.design, self.baseline, self.folds, self.workers, batch)
            found.update(zip(batch, own, strict=True))
        return found

    def _reads(self, unit: Unit) -> bool:
        return any(fold.predictor.reads(unit) for fold in self.folds)

    def _candidates(self) -> Ints:
        """The features. If there may be no room for all, those that go most with the prediction come first."""
        sample, baseline = self.study.sample, self.baseline
        if len(sample.features) <= MOST_COLUMNS // MOST_INDICATORS:
            return np.arange(len(sample.features))
        predicted = baseline.by_row(baseline.predictions[:, -1] - baseline.predictions[:, -1].mean())
        ranks = (np.nan_to_num(sample.columns.mid_ranks(each) - 0.5) for each in range(len(sample.features)))
        return np.argsort([-abs(each @ predicted) / (np.linalg.norm(each) or 1) for each in ranks], kind="stable")

    def _batches(self, units: Sequence[Unit]) -> list[list[int]]:
        """Positions among the units, without those that no model reads."""
        n_cases, n_outputs = self.baseline.predictions.shape
        read = [at for at, unit in enumerate(units) if self._reads(unit)]
        n_kept = 6 + 2 * len(tested_outputs(self.study.sample.targets))
        if not self.study.loss.is_mean:
            n_kept += 2 * self.n_donors * n_outputs
        # A block should have rows enough to be worth a call of the model.
        size = max(min(BATCH_NUMBERS // (n_cases * n_kept), BLOCK_NUMBERS // (256 * self.n_donors * n_outputs)), 1)
        return [read[start : start + size] for start in range(0, len(read), size)]

    def _exchange(self, units: list[Unit]) -> list[Exchanged]:
        sampling = partial(ConditionalDonors, self.models, n_donors=self.n_donors)
        conditional = list(self.workers.map(sampling, units, "score models"))
        for unit, donors in zip(units, conditional, strict=True):
            if donors.dependence is not None:
                self.dependence.found[unit.features[0]] = donors.dependence
        return list(map(Exchanged, units, conditional, *self._changes(units, conditional)))

    def _changes(self, units: list[Unit], conditional: list[ConditionalDonors]) -> tuple[list[Changes], list[Sums]]:
        baseline = self.baseline
        spread = np.maximum(baseline.predictions.std(axis=0), 1e-6 * np.abs(baseline.predictions).max(axis=0))
        width = len(units) * baseline.predictions.shape[1] + self.folds[0].predictor.width(units)
        blocks = baseline.blocks(min(max(BLOCK_NUMBERS // (2 * self.n_donors * width), 1), MOST_BLOCK_ROWS))
        cases = [Cases(fold, baseline.rows[at], baseline.predictions[at], baseline.losses[at]) for fold, at in blocks]
        changes: list[Changes] = []
        sums = [Sums(self.study.sample.n_rows, self.n_donors) for _ in units]
        with hosted(self.folds, self.workers) as (predictors, calling):
            exchange = Exchange(self.study, predictors, units, conditional, self.free, spread)
            for (_, at), found in zip(blocks, calling.map(exchange.changes, cases, "rows"), strict=True):
                changes = changes or [_room_for(own, len(baseline.rows)) for own, _ in found]
                for whole, total, (own, summands) in zip(changes, sums, found, strict=True):
                    for array, part in zip(whole, own, strict=True):
                        array[at] = part
                    total.add(summands, baseline.weight[at])
        return changes, sums

    def _table(self, found: pd.DataFrame, n_independent: float, alpha: float) -> pd.DataFrame:
        if self.study.sample.is_survival:
            found["gain"] = np.nan
        n_sets = n_independent if self.study.loss.has_row_values else min(n_independent, N_RESAMPLED_SETS)
        interval = inference_table(found["importance"], (found["importance_error"], n_sets), alpha)
        gain, bare_gain, reliance = (
            inference_table(found[name], (found[f"{name}_error"], n_independent), alpha)
            for name in ("gain", "bare_gain", "reliance")
        )
        found["p_value"] = np.maximum(gain["p_value"], bare_gain["p_value"])
        found["p_adjusted"] = holm(found["p_value"].to_numpy())
        share_left = found["squared_rise"] / found["reliance"]
        words = verdicts(found["p_adjusted"], reliance["p_adjusted"], share_left, found["moves"], alpha)
        return found.join([interval[["ci_low", "ci_high"]], words])


def _room_for(changes: Changes, n_cases: int) -> Changes:
    return Changes._make(np.empty((n_cases, *np.shape(part)[1:]), np.asarray(part).dtype) for part in changes)
