"""The loop over trees."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from cpi_engine.data import default_names
from cpi_engine.engine.per_tree.cautions import cautions
from cpi_engine.engine.per_tree.scoring import TreeScorer
from cpi_engine.engine.per_tree.totals import Totals
from cpi_engine.engine.study import Study, versions
from cpi_engine.parallel.workers import Workers
from cpi_engine.results import Importance
from cpi_engine.sampling import Method
from cpi_engine.schema import Forest
from cpi_engine.verify import TrainingCheck, signs_of_dependent_rows


@dataclass(frozen=True)
class TreeLoop:
    """A forest that is ready to be scored. `warnings` are about its rows, and so hold for every method."""

    forest: Forest
    scorer: TreeScorer
    workers: Workers
    row_labels: pd.Index | None
    warnings: list[str]

    @property
    def study(self) -> Study:
        return self.scorer.study

    def run(self, methods: Sequence[Method]) -> list[Importance]:
        """All methods in one pass, so that each tree is binned, checked and tested once."""
        forest, study = self.forest, self.study
        check = None if study.sample.held_out else TrainingCheck(forest, study.sample)
        samplers = [method._prepare(forest, study.sample, study.units, self.workers) for method in methods]
        totals = [Totals(forest, self.scorer, *pair) for pair in zip(methods, samplers, strict=True)]
        for score in self.workers.map(partial(self.scorer.score, samplers), list(enumerate(forest.trees)), "trees"):
            if check and score.evidence:
                check.add(score.evidence)
            for position, total in enumerate(totals):
                total.add(score, score.methods[position] if score.methods else None)
        checked, results = check.finish() if check else [], []
        tested = self.scorer.per_row
        doubts = list(signs_of_dependent_rows(study.sample, self._feature_names())) if tested else []
        for method, sampler, total in zip(methods, samplers, totals, strict=True):
            result = total.result(self._info(method, [*forest.notes, *sampler.notes, *checked]), self.row_labels)
            result._warnings = [*map(UserWarning, self.warnings), *cautions(forest, study, method, result)]
            result.info["warnings"] = list(map(str, result._warnings))
            if doubts:
                result.info["dependent_rows"] = doubts
            results.append(result)
        return results

    def _feature_names(self) -> list[str]:
        return self.study.sample.names if self.forest.transform is None else default_names(self.forest.features)

    def _info(self, method: Method, notes: list[str]) -> dict[str, Any]:
        scorer, sample = self.scorer, self.study.sample
        return {
            "method": method.name,
            "settings": method._settings(),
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
