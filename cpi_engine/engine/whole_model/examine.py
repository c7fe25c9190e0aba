"""The last two steps of `explain` in turn, so that only one batch of evidence is held at a time."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from cpi_engine.data import Unit
from cpi_engine.engine.whole_model.perturb import perturb
from cpi_engine.engine.whole_model.problem import Problem
from cpi_engine.inference import Baseline, Estimates, Evidence, Family, NeedTest, clusters_of, estimate, find_families
from cpi_engine.score_models import ColumnDependence, associations


def examine(
    problem: Problem, baseline: Baseline, test: NeedTest, units: Sequence[Unit]
) -> Iterator[tuple[Estimates, Evidence]]:
    """Yield the estimates and the evidence of each unit that some model reads."""
    for batch in perturb(problem, baseline, units):
        yield from zip(problem.workers.map(partial(_estimate, baseline, test), batch, "tests"), batch, strict=True)
        batch.clear()  # before the next one takes its room


def _estimate(baseline: Baseline, test: NeedTest, evidence: Evidence) -> Estimates:
    return estimate(baseline, test, evidence.unit, evidence)


def examine_unread(problem: Problem, baseline: Baseline, test: NeedTest) -> dict[str, Estimates]:
    """Test the units that no model reads, since these may hold what the model misses."""
    # Of a very wide table, only the columns that are conditioned on are worth the time.
    given = set(baseline.score_models.design.features.tolist())
    units = [unit for unit in problem.study.units if not problem.reads(unit) and given & set(unit.features)]
    results = problem.workers.map(partial(estimate, baseline, test, evidence=None), units, "tests")
    return {unit.name: estimates for unit, estimates in zip(units, results, strict=True)}


def families_of(
    problem: Problem,
    baseline: Baseline,
    test: NeedTest,
    table: pd.DataFrame,
    dependence: dict[int, ColumnDependence],
    alpha: float,
) -> list[Family]:
    design = baseline.score_models.design
    unit_of_feature = problem.study.unit_of_feature[design.features]
    is_asked = unit_of_feature >= 0
    positions, unit_index = np.unique(unit_of_feature[is_asked], return_inverse=True)
    # Two groups are as related as their most related members.
    pairs = np.zeros((len(positions), len(positions)))
    np.maximum.at(pairs, np.ix_(unit_index, unit_index), associations(design, dependence)[np.ix_(is_asked, is_asked)])

    def test_sets(units: list[Unit]) -> list[Estimates]:
        by_name = {evidence.unit.name: estimates for estimates, evidence in examine(problem, baseline, test, units)}
        return [by_name.get(unit.name, Estimates()) for unit in units]

    units = [problem.study.units[position] for position in positions]
    n_open = int((table["verdict"] != "needed").sum())
    return find_families(units, clusters_of(pairs), table.iloc[positions], n_open, test_sets, alpha)
