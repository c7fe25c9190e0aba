import json
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy import linalg, stats

import cpi_engine as cpi
from cpi_engine.sampling import party
from tests.support import FROM_R, correlated, exported_case, grow, random_forest, seeds, unchecked

CASES = sorted(FROM_R.glob("varimp_*"))


def expected(folder):
    return json.loads((folder / "expected.json").read_text("utf-8"))


def sets_of(result):
    return {name: set(row.index[row > 0]) for name, row in result.conditioning.iterrows()}


@pytest.mark.parametrize("threshold", ["0.2", "0.95"])
@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_it_picks_the_sets_that_party_picks(folder, threshold):
    result = cpi.importance(*exported_case(folder), cpi.Party(float(threshold)))
    assert sets_of(result) == {name: set(given) for name, given in expected(folder)["sets"][threshold].items()}


@pytest.mark.parametrize(
    ("measure", "key"),
    [(partial(cpi.importance, method="party"), "conditional"), (cpi.noising_importance, "splitwise")],
)
@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_values_lie_within_varimps_monte_carlo_error(folder, measure, key):
    values, theirs = measure(*exported_case(folder)).values, expected(folder)[key]
    assert (abs(values - theirs["mean"]) <= 4 * np.array(theirs["se"]) + 1e-12).all()


def coding(values, categorical):
    missing = np.isnan(values)
    columns = pd.get_dummies(np.nan_to_num(values, nan=-1)) if categorical else np.c_[np.nan_to_num(values), missing]
    columns = np.asarray(columns, float)
    return linalg.orth(columns - columns.mean(axis=0), rcond=1e-9)


@given(seeds)
def test_sets_follow_the_canonical_correlations(seed):
    forest, X, y = random_forest(seed, n_trees=6)
    bases = [coding(column, feature.is_categorical) for column, feature in zip(X.T, forest.features, strict=True)]
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        patch.setattr(party, "BLOCK_CELLS", 0)
        patch.setattr(party, "MIN_IN_BLOCK", 3)
        result = cpi.importance(unchecked(forest, y), X, y, cpi.Party(0.6))
    for row, (name, found) in enumerate(sets_of(result).items()):
        statistics = [((len(X) - 1) * ((bases[row].T @ b) ** 2).sum(), bases[row].shape[1] * b.shape[1]) for b in bases]
        related = {f"x{at}" for at, test in enumerate(statistics) if stats.chi2.cdf(*test) > 0.6} - {name}
        assert found == (related if len(X) >= 20 and result.diagnostics["used"][name] else set())


@pytest.mark.parametrize("backend", ["sklearn", "xgboost", "lightgbm"])
def test_on_every_backend_its_ends_are_the_marginal_and_the_full_grid(backend):
    X, y = correlated(400)
    model = grow(backend, X, y, 5, depth=4, features=0.5)
    sweep = cpi.threshold_sweep(model, X, y, [1, 0], method="party")
    np.testing.assert_allclose(sweep.values[1], cpi.importance(model, X, y, "marginal").values)
    np.testing.assert_allclose(sweep.values[0], cpi.importance(model, X, y, cpi.Grid(0)).values)
