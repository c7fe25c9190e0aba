"""The loop over units, and within it over blocks of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import RowStructure, Unit
from cpi_engine.dependence import MOST_COLUMNS, MOST_INDICATORS, CrossFitting, Design
from cpi_engine.engine.study import Study
from cpi_engine.engine.whole_model.baseline import Baseline
from cpi_engine.engine.whole_model.estimates import N_RESAMPLED_SETS, Estimates, Estimator, Exchanged
from cpi_engine.engine.whole_model.exchange import Cases, Changes, Exchange, tested_outputs
from cpi_engine.engine.whole_model.predictor import ScoredRows
from cpi_engine.parallel.workers import Workers
from cpi_engine.results import holm, inference_table, verdicts
from cpi_engine.sampling import ConditionalDonors, Neighbourhoods

# How many numbers are held at once: for all cases of a batch of units, and while one block is predicted.
BATCH_NUMBERS, BLOCK_NUMBERS = 1 << 24, 1 << 21
MOST_BLOCK_ROWS = 1024


@dataclass(frozen=True)
class ModelLoop:
    """A model that is ready to be explained. The study's sample describes X itself, whatever the model makes of it."""

    study: Study
    folds: Sequence[ScoredRows]
    structure: RowStructure
    workers: Workers
    n_donors: int
    score_model: Any

    @cached_property
    def baseline(self) -> Baseline:
        return Baseline(self.study, self.folds, self.workers)

    @cached_property
    def models(self) -> CrossFitting:
        return CrossFitting(Design(self.study.sample, self.structure, self._candidates()), self.score_model)

    def run(self, alpha: float, per_row: bool) -> tuple[pd.DataFrame, Floats | None]:
        """The table of an `Explanation`, and units by rows the rise in each row's loss."""
        study, estimator = self.study, Estimator(self.study, self.baseline, self.structure, self.models)
        estimates = [Estimates()] * len(study.units)
        by_row = np.zeros((len(study.units), study.sample.n_rows)) if per_row and study.loss.has_row_values else None
        for batch in self._batches():
            exchanged = self._exchange([study.units[position] for position in batch])
            for position, found in zip(batch, self.workers.map(estimator.estimate, exchanged, "tests"), strict=True):
                estimates[position] = found[0]
                if by_row is not None:
                    by_row[position] = found[1]
        if by_row is not None:
            by_row[:, self.baseline.n_cases == 0] = np.nan
        return self._table(pd.DataFrame(estimates, study.names), estimator.variances([])[1], alpha), by_row

    def _candidates(self) -> Ints:
        """The features. If there may be no room for all, those that go most with the prediction come first."""
        sample, baseline = self.study.sample, self.baseline
        if len(sample.features) <= MOST_COLUMNS // MOST_INDICATORS:
            return np.arange(len(sample.features))
        predicted = baseline.by_row(baseline.predictions[:, -1] - baseline.predictions[:, -1].mean())
        ranks = (np.nan_to_num(sample.columns.mid_ranks(each) - 0.5) for each in range(len(sample.features)))
        return np.argsort([-abs(each @ predicted) / (np.linalg.norm(each) or 1) for each in ranks], kind="stable")

    def _batches(self) -> list[list[int]]:
        """Positions among the units, without those that no model reads."""
        units, (n_cases, n_outputs) = self.study.units, self.baseline.predictions.shape
        read = [at for at, unit in enumerate(units) if any(fold.predictor.reads(unit) for fold in self.folds)]
        n_kept = 10 + 2 * len(tested_outputs(self.study.sample.targets))
        if not self.study.loss.is_mean:
            n_kept += 2 * self.n_donors * n_outputs
        # A block should have rows enough to be worth a call of the model.
        size = max(min(BATCH_NUMBERS // (n_cases * n_kept), BLOCK_NUMBERS // (256 * self.n_donors * n_outputs)), 1)
        return [read[start : start + size] for start in range(0, len(read), size)]

    def _exchange(self, units: list[Unit]) -> list[Exchanged]:
        baseline, predictors = self.baseline, [fold.predictor for fold in self.folds]
        sampling = partial(ConditionalDonors, self.models, n_donors=self.n_donors)
        conditional = list(self.workers.map(sampling, units, "score models"))
        spread = np.maximum(baseline.predictions.std(axis=0), 1e-6 * np.abs(baseline.predictions).max(axis=0))
        exchange = Exchange(self.study, predictors, units, conditional, Neighbourhoods(self.structure.shuffled), spread)

        width = len(units) * baseline.predictions.shape[1] + predictors[0].width(units)
        blocks = baseline.blocks(min(max(BLOCK_NUMBERS // (2 * self.n_donors * width), 1), MOST_BLOCK_ROWS))
        cases = [Cases(fold, baseline.rows[at], baseline.predictions[at], baseline.losses[at]) for fold, at in blocks]
        changes: list[Changes] = []
        as_donor = np.zeros((len(units), self.study.sample.n_rows))
        for (_, at), found in zip(blocks, self.workers.map(exchange.changes, cases, "rows"), strict=True):
            changes = changes or [_room_for(own, len(baseline.rows)) for own, _ in found]
            for whole, owed, (own, shares) in zip(changes, as_donor, found, strict=True):
                for array, part in zip(whole, own, strict=True):
                    array[at] = part
                shares.add_to(owed, baseline.weight[at])
        return list(map(Exchanged, units, conditional, changes, as_donor))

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
