"""The test of need, which joins the direct test and the gain test."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cpi_engine.data import Unit
from cpi_engine.inference.direct import DirectTest, direct_test
from cpi_engine.inference.evidence import Baseline, Evidence
from cpi_engine.inference.gain import gain_test, least_squares_of
from cpi_engine.inference.level import p_of_both_tests
from cpi_engine.score_models import CrossFitting, Design, OtherFeatures
from cpi_engine.verify import Suspicion


class Need(NamedTuple):
    """`p_adds` is the direct test's alone, whether or not the model takes from the unit."""

    gain: float = 0.0
    p_need: float = 1.0
    p_adds: float = 1.0
    is_at_risk: bool = False


@dataclass(frozen=True)
class NeedTest:
    """`cautious` pairs each suspicion about the rows with a direct test that holds if it is true."""

    baseline: Baseline
    direct: DirectTest
    cautious: list[tuple[Suspicion, DirectTest]]

    def run(self, unit: Unit, evidence: Evidence | None) -> Need:
        """Test a unit. There is no `evidence` if it moves no prediction."""
        members = list(unit.features)
        cautious = [test for suspicion, test in self.cautious if suspicion.at_risk[members].any()]
        direct = cautious[0] if cautious else self.direct
        others = OtherFeatures(direct.score_models, members)
        if evidence is None:
            return Need(p_adds=direct.run(others, None).p_adds)
        problems = least_squares_of(self.baseline, evidence)
        if cautious:  # a row's relatives fool the gain test, and as donors they hide what the model takes
            gain = gain_test(self.baseline, OtherFeatures(self.baseline.score_models, members), evidence, problems)
            result = direct.run(others, [problem.curvature * problem.predicted for problem in problems])
            return Need(gain.gain, result.p_value, result.p_adds, is_at_risk=True)
        gain = gain_test(self.baseline, others, evidence, problems)
        own_parts = [problem.curvature * (problem.predicted - problem.half_means.mean(axis=0)) for problem in problems]
        result = direct.run(others, own_parts)
        return Need(gain.gain, p_of_both_tests(result.p_value, gain.p_value), result.p_adds)


def need_test(baseline: Baseline, suspicions: Sequence[Suspicion]) -> NeedTest:
    models = baseline.score_models

    def with_score_models(models: CrossFitting) -> DirectTest:
        return direct_test(baseline.sample, models, baseline.responses, baseline.row_weight)

    def allowing_for(suspicion: Suspicion) -> DirectTest:
        if suspicion.structure is baseline.structure:
            return direct
        design = Design(baseline.sample, suspicion.structure, models.design.features)
        return with_score_models(CrossFitting(design, models.regressor))

    direct = with_score_models(models)
    return NeedTest(baseline, direct, [(suspicion, allowing_for(suspicion)) for suspicion in suspicions])
