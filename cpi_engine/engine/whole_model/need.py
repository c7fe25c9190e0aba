"""Learning and testing in turn for one unit: a quick look in every direction, and a close one where a claim is near."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cpi_engine import tuning
from cpi_engine.data import Unit
from cpi_engine.inference import Baseline, Evidence, Need, Residuals, direct_test, gain, gain_test, is_taken, level
from cpi_engine.nuisances import Look, Nuisances
from cpi_engine.score_models import Design, OtherFeatures, ScoreModels
from cpi_engine.verify import Suspicion

# Below this p-value, no further look could change a verdict.
DECISIVE = 1e-10


class Question(NamedTuple):
    """Names one test: a response, and a direction's position, or None for the gain test."""

    response: int
    direction: int | None


class Answer(NamedTuple):
    """Holds one test's corrected p-value. It counts toward need only if the model `takes` that from the unit."""

    p_value: float
    takes: bool


class NeedTest:
    """Holds the fits that all units share: for the rows as they were given, and as each suspicion would have them."""

    def __init__(self, baseline: Baseline, models: ScoreModels, suspicions: Sequence[Suspicion]) -> None:
        self.baseline = baseline
        self.nuisances = self._learned_with(models)
        self.cautious = []
        for suspicion in suspicions:
            nuisances = self.nuisances
            if suspicion.structure is not baseline.structure:
                design = Design(baseline.sample, suspicion.structure, models.design.features)
                nuisances = self._learned_with(ScoreModels(design))
            self.cautious.append((suspicion.at_risk, nuisances))

    def _learned_with(self, models: ScoreModels) -> Nuisances:
        return Nuisances(self.baseline.sample, models, self.baseline.responses, self.baseline.row_weight)

    def run(self, unit: Unit, evidence: Evidence | None) -> Need:
        """Test a unit. There is no `evidence` if it moves no prediction."""
        members = list(unit.features)
        cautious = [nuisances for at_risk, nuisances in self.cautious if at_risk[members].any()]
        nuisances = cautious[0] if cautious else self.nuisances
        return _UnitTest(self.baseline, nuisances, members, evidence, is_at_risk=bool(cautious)).run()


class _UnitTest:
    """A row's relatives fool the gain test, and as donors they hide what the model takes.

    So a unit that `is_at_risk` gets the direct test alone, and the whole prediction stands for the model's own part.
    """

    def __init__(
        self, baseline: Baseline, nuisances: Nuisances, members: list[int], evidence: Evidence | None, is_at_risk: bool
    ) -> None:
        self.baseline, self.nuisances, self.evidence, self.is_at_risk = baseline, nuisances, evidence, is_at_risk
        self.directions = nuisances.directions(members)
        self.others = OtherFeatures(nuisances.models, members)
        self.gains: dict[int, float] = {}
        self.close_looks: dict[int, Look] = {}

    def run(self) -> Need:
        """Look closely at the promising answers, the best first. Of many classes, only the best few count."""
        quick: dict[Question, Answer] = {}
        for response in range(len(self.baseline.responses)):
            look = self.nuisances.look(self.others, response, is_close=False)
            for direction, residuals in enumerate(look.along(self.directions)):
                quick[Question(response, direction)] = self._direct(look, Question(response, direction), residuals)
            if self.evidence:
                quick[Question(response, None)] = self._gain(look, response, self.evidence)
        answers = {question: answer for question, answer in quick.items() if not answer.p_value < tuning.PROMISING}
        promising = sorted((question for question in quick if question not in answers), key=lambda each: quick[each][0])
        for question in promising[: len(self.directions) + 1]:
            answers[question] = answer = self._closely(question)
            if answer.p_value < DECISIVE and (answer.takes or not self.evidence):
                break
        direct = [answer for question, answer in answers.items() if question.direction is not None]
        return Need(
            gain=float(np.mean(list(self.gains.values()) or 0)),
            p_need=min([1.0, *(answer.p_value for answer in answers.values() if answer.takes)]),
            p_adds=min([1.0, *(answer.p_value for answer in direct)]),
            is_at_risk=self.is_at_risk and self.evidence is not None,
        )

    def _closely(self, question: Question) -> Answer:
        """Learn in stages, for as long as the answer stays promising. So only the last stage can make a claim."""
        response, direction = question
        if response not in self.close_looks:
            self.close_looks[response] = self.nuisances.look(self.others, response, is_close=True)
        look = self.close_looks[response]
        if direction is None:
            assert self.evidence is not None
            answers = (self._gain(look, response, self.evidence) for _ in look.stages())
        else:
            answers = (self._direct(look, question, each) for each in look.closely_along(self.directions[direction]))
        for answer in answers:
            if not answer.p_value < tuning.PROMISING:
                break
        return answer

    def _direct(self, look: Look, question: Question, residuals: Residuals) -> Answer:
        response, direction = question
        assert direction is not None
        weights = [each.weight for each in self.directions]
        n_responses = len(self.baseline.responses)
        p_value = level.p_of_direction(direct_test(residuals), weights[direction], weights, n_responses)
        if self.evidence is None or p_value >= 1:
            return Answer(p_value, False)
        predicted = self.baseline.predicted_by_row[response]
        own_part = predicted if self.is_at_risk else predicted - self.evidence.half_means[response].mean(axis=0)
        return Answer(p_value, is_taken(residuals, look.slope_on(predicted) * own_part[look.covariates.rows]))

    def _gain(self, look: Look, response: int, evidence: Evidence) -> Answer:
        residuals, own = look.against(self.baseline.predicted_by_row[response], evidence.half_means[response])
        self.gains[response] = gain(residuals, own)
        if self.is_at_risk:
            return Answer(1.0, False)
        p_value = gain_test(residuals, own, evidence.nonlinear_share, self.baseline.sample.held_out)
        return Answer(level.p_of_gain(p_value, len(self.baseline.responses)), True)
