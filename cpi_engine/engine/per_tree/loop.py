"""The loop over trees."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from cpi_engine.data import default_names
from cpi_engine.engine.per_tree.cautions import cautions
from cpi_engine.engine.per_tree.need import p_needed
from cpi_engine.engine.per_tree.scoring import TreeScorer
from cpi_engine.engine.per_tree.totals import Totals
from cpi_engine.engine.study import Study, versions
from cpi_engine.notes import Note, texts
from cpi_engine.parallel.workers import Workers
from cpi_engine.results import Importance
from cpi_engine.sampling import Method, PreparedMethod, prepare_method
from cpi_engine.schema import Forest
from cpi_engine.verify import TrainingCheck, duplicate_sets, suspicions_of


class NotedImportance(NamedTuple):
    result: Importance
    warnings: list[Note]


@dataclass(frozen=True)
class TreeLoop:
    """Scores a forest. `warnings` are about its rows, and so hold for every method."""

    forest: Forest
    scorer: TreeScorer
    workers: Workers
    row_labels: pd.Index | None
    warnings: list[Note]

    @property
    def study(self) -> Study:
        return self.scorer.study

    def run(self, methods: Sequence[Method]) -> list[NotedImportance]:
        """Apply all methods in one pass, so that each tree is binned, checked and tested once."""
        forest, study = self.forest, self.study
        check = None if study.sample.held_out else TrainingCheck(forest, study.sample)
        prepared = [prepare_method(method, forest, study.sample, study.units, self.workers) for method in methods]
        totals = [Totals(forest, self.scorer, method) for method in prepared]
        score_tree = partial(self.scorer.score, [method.sampler for method in prepared])
        for score in self.workers.map(score_tree, list(enumerate(forest.trees)), "trees"):
            if check and score.evidence:
                check.add(score.evidence)
            for position, total in enumerate(totals):
                total.add(score, score.methods[position] if score.methods else None)
        checked = check.finish() if check else []
        suspicions, p_values = [], None
        if self.scorer.per_row:
            suspicions = suspicions_of(study.sample, self._feature_names(), duplicates=duplicate_sets(study.sample))
            if any(method.is_conditional for method in prepared):
                p_values = p_needed(forest, study, suspicions, self.workers)
        doubts = texts((suspicion.note for suspicion in suspicions), "warning")
        results = []
        for method, total in zip(prepared, totals, strict=True):
            info = self._info(method, [*forest.notes, *method.sampler.notes, *checked])
            result = total.result(info, self.row_labels, p_values if method.is_conditional else None)
            warnings = [*self.warnings, *cautions(forest, study, method, result)]
            result.info["warnings"] = texts(warnings, "warning")
            if doubts:
                result.info["dependent_rows"] = doubts
            results.append(NotedImportance(result, warnings))
        return results

    def _feature_names(self) -> list[str]:
        return self.study.sample.names if self.forest.transform is None else default_names(self.forest.features)

    def _info(self, method: PreparedMethod, notes: list[str]) -> dict[str, Any]:
        scorer, sample = self.scorer, self.study.sample
        return {
            "method": method.name,
            "settings": method.settings,
            "loss": self.study.loss.name,
            "scale": scorer.scale,
            **({"times": sample.censoring.times.tolist()} if sample.is_survival else {}),
            "rows": "held_out" if sample.held_out else "oob",
            "n_rows": sample.n_rows,
            "weighted": sample.weighted,
            "n_repeats": scorer.n_repeats,
            "random_state": None if scorer.n_repeats is None else scorer.seed,
            "leaves": self.forest.leaves,
            "adapter": self.forest.adapter,
            "notes": notes,
            "versions": dict(versions()),
        }
