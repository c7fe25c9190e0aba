import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cpi_engine.data.units import Unit
from cpi_engine.sampling.donors import ConditionalDonors, Neighbourhoods
from tests.benchmarks import designs
from tests.score_models.test_cross_fitting import models_of
from tests.support import seeds


@given(seeds, st.sampled_from([2, 6, 16]))
def test_each_draw_permutes_the_rows_within_their_cells(seed, n_donors):
    rng = np.random.default_rng(seed)
    shuffled, cells = rng.permutation(60), rng.permutation(np.arange(60) % rng.integers(1, 20))
    donors, cell_of = Neighbourhoods(shuffled, cells).donors(np.arange(60), n_donors), cells[np.argsort(shuffled)]
    assert (np.arange(60) == np.sort(donors, axis=0).T).all() and (np.arange(60) != donors.T).all()
    assert (cell_of == cell_of[donors].T).all()
    assert all(len(set(row[: n_donors // 2]) & set(row[n_donors // 2 :])) <= 1 for row in donors.tolist())


@given(seeds)
def test_donors_come_from_other_clusters(seed):
    rng = np.random.default_rng(seed)
    cells, sets = np.arange(60) % 3, rng.integers(0, 7, 60)
    donors = Neighbourhoods(np.arange(60), cells, sets).donors(np.arange(60), 8)
    assert (sets != sets[donors].T).all() and (cells == cells[donors].T).all()


@pytest.mark.parametrize("design", ["linear", "square", "spread"])
def test_shifted_values_follow_the_true_distribution(design):
    X, *_ = getattr(designs, design)(3000, 0)
    _, shifted = ConditionalDonors(models_of(X), Unit("x8", (7,)), 16).donors(np.arange(3000))
    drawn, x1 = X["x8"].to_numpy()[shifted[7].holders].T, X["x1"].to_numpy()
    scatter = {"linear": (drawn - x1) / 0.3, "square": (drawn - x1**2) / 0.3, "spread": drawn / np.exp(x1)}[design]
    assert np.quantile(scatter, [0.16, 0.5, 0.84]) == pytest.approx([-1, 0, 1], abs=0.12)


@pytest.mark.parametrize("n_donors", [4, 6, 16])
def test_residuals_from_strata_lie_as_far_from_a_rows_own_as_random_ones(n_donors):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((20_000, 4)), columns=list("abcd"))
    X["total"] = X.sum(axis=1) + (noise := 0.001 * rng.normal(size=len(X)))
    conditional = ConditionalDonors(models_of(X), Unit("total", (4,)), n_donors)
    assert conditional.draws is not None
    donors, _ = conditional.donors(np.arange(len(X)))
    assert np.mean((noise - noise[donors.T]) ** 2) == pytest.approx(2 * noise.var(), rel=0.004)
