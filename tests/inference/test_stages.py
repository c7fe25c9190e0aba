"""A close look learns in two stages, and only the second can make a claim."""

import numpy as np
import pytest

import cpi_engine as cpi
from cpi_engine import tuning
from cpi_engine.score_models import Learner


def on_a_board(feature):
    """Explain one feature where y and x3 share a board of squares in x0 and x1, and y also follows x2."""
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(3000, 4))
    board = rng.normal(size=(4, 4))[(4 * X[:, 0]).astype(int), (4 * X[:, 1]).astype(int)]
    X[:, 3] = board + rng.normal(size=len(X))
    y = board + X[:, 2] + 0.5 * rng.normal(size=len(X))
    return cpi.explain(lambda rows: rows[:, 2] + rows[:, 3], X, y, rows="held_out", features=[feature]).to_frame()


def test_a_claim_is_that_of_a_learner_which_never_paused(monkeypatch):
    in_stages = on_a_board(2)
    monkeypatch.setattr(tuning, "FIRST_ROUNDS", tuning.MAX_ROUNDS)
    assert in_stages["verdict"].item() == "needed"
    assert np.log(in_stages["p_value"].item()) == pytest.approx(np.log(on_a_board(2)["p_value"].item()))


@pytest.mark.parametrize(("feature", "is_needed"), [(2, True), (3, False)])
def test_the_second_stage_is_only_for_what_stays_promising(feature, is_needed, monkeypatch):
    asked, predicted = [], Learner.predicted
    monkeypatch.setattr(Learner, "predicted", lambda self, rounds: asked.append(rounds) or predicted(self, rounds))
    assert (on_a_board(feature)["verdict"].item() == "needed") == is_needed
    assert (tuning.MAX_ROUNDS in asked) == is_needed
