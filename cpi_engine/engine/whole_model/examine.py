"""The loop of `explain`: learn, perturb and infer for a list of units, and then again for families of them."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from cpi_engine.data import Unit
from cpi_engine.engine.whole_model.need import NeedTest
from cpi_engine.engine.whole_model.perturb import Exchanged, perturb
from cpi_engine.engine.whole_model.problem import Problem
from cpi_engine.inference import Baseline, Estimates, Evidence, Family, FamilySearch, clusters_of, estimate
from cpi_engine.score_models import ColumnTree, ScoreModels


class Examination:
    """Holds what all units share. Only one batch of their evidence is held at a time."""

    def __init__(self, problem: Problem, baseline: Baseline, models: ScoreModels) -> None:
        self.problem, self.baseline, self.models = problem, baseline, models
        self.test = NeedTest(baseline, models, problem.suspicions)

    def of_read(self, units: Sequence[Unit]) -> Iterator[tuple[Estimates, Exchanged]]:
        """Yield the estimates and the evidence of each unit that some model reads."""
        for batch in perturb(self.problem, self.baseline, self.models, units):
            estimates = self.problem.workers.all_of(partial(_estimate, self.test), batch, "tests")
            yield from zip(estimates, batch, strict=True)
            batch.clear()  # before the next one takes its room

    def of_unread(self) -> dict[str, Estimates]:
        """Test the units that no model reads, since these may hold what the model misses."""
        problem = self.problem
        # Of a very wide table, only the columns that are conditioned on are worth the time.
        given = set(self.models.design.features.tolist())
        units = [unit for unit in problem.study.units if not problem.reads(unit) and given & set(unit.features)]
        needs = problem.workers.all_of(partial(self.test.run, evidence=None), units, "tests")
        return {unit.name: estimate(self.baseline, need, None) for unit, need in zip(units, needs, strict=True)}

    def families(self, table: pd.DataFrame, tree: ColumnTree, alpha: float) -> list[Family]:
        study = self.problem.study
        unit_of_feature = study.unit_of_feature[tree.features]
        is_asked = unit_of_feature >= 0
        positions, unit_index = np.unique(unit_of_feature[is_asked], return_inverse=True)
        # Two groups are as related as their most related members.
        distances = np.ones((len(positions), len(positions)))
        np.minimum.at(distances, np.ix_(unit_index, unit_index), tree.distances[np.ix_(is_asked, is_asked)])

        search = FamilySearch(table, clusters_of(distances, positions), alpha)
        while sets := search.next_sets():
            features = [sorted(feature for member in each for feature in study.units[member].features) for each in sets]
            units = [Unit(str(each), tuple(each)) for each in features]
            by_name = {evidence.unit.name: estimates for estimates, evidence in self.of_read(units)}
            search.record([by_name.get(unit.name, Estimates()) for unit in units])
        is_whole = len(table) == len(study.all_units) and not self.baseline.sample.held_out
        return [
            family._replace(importance=self._rise_under_other_predictions())
            if is_whole and len(family.members) == len(table)
            else family
            for family in search.families()
        ]

    def _rise_under_other_predictions(self) -> float:
        """Exchange all features, by giving each row the predictions of other rows of its fold.

        The model that scores a row may have been fitted on the row's donor, and would predict that too boldly.
        """
        baseline, fold_of = self.baseline, self.problem.fold_of
        rng = np.random.default_rng(0)
        # In the shuffled order, so that the order of X's rows plays no part.
        places = np.lexsort((np.argsort(self.problem.structure.shuffled)[baseline.rows], fold_of))
        losses = []
        for _ in range(self.problem.draws.n_donors):
            traded = np.empty_like(baseline.without_offset)
            traded[places] = baseline.without_offset[places[np.lexsort((rng.random(len(places)), fold_of))]]
            losses.append(baseline.with_predictions(traded).mean_loss)
        return float(np.mean(losses)) - baseline.mean_loss


def _estimate(test: NeedTest, evidence: Evidence) -> Estimates:
    moving = evidence if evidence.moves else None
    return estimate(test.baseline, test.run(evidence.unit, moving), moving)
