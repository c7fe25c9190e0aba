"""A number that is fixed for a patient predicts all others that are, and is no proxy for them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import cpi_engine as cpi
from tests.support import EXAMPLES

rng = np.random.default_rng(0)
PATIENTS = pd.DataFrame({"patient": range(60), "age": rng.uniform(30, 80, 60), "arm": rng.choice(["a", "b"], 60)})
VISITS = PATIENTS.loc[rng.permutation(PATIENTS.index.repeat(10))].assign(pulse=rng.normal(size=600))


def test_dependence_warns_and_clusters_mend_it():
    with pytest.warns(UserWarning, match="'age' may predict 'arm' only by telling which patient"):
        assert cpi.dependence(VISITS.drop(columns="patient")).r_squared["arm"] > 0.8
    assert cpi.dependence(VISITS, clusters="patient").r_squared["arm"] < 0.1


def test_a_curve_in_whole_numbers_is_no_sign():
    age = np.random.default_rng(1).integers(20, 80, 600)
    assert cpi.dependence(pd.DataFrame({"age": age, "risk": (age - 50.3) ** 2})).r_squared["risk"] > 0.9


@pytest.mark.parametrize("flags", [[], ["--without", "patient"]])
def test_the_command_takes_clusters(run_cpi, tmp_path, flags):
    VISITS.to_csv(tmp_path / "visits.csv", index=False)
    run = run_cpi(
        "dependence",
        tmp_path / "visits.csv",
        "--clusters",
        "Patient",
        "--format",
        "json",
        "-o",
        tmp_path / "out",
        *flags,
    )
    found = cpi.load_result(tmp_path / "out").r_squared
    assert run.code == 0 and list(found.index) == ["age", "arm", "pulse"] and found["arm"] < 0.1


def test_a_result_names_its_clusters():
    X, y = VISITS[["age", "pulse"]], VISITS["pulse"] + np.random.default_rng(2).normal(size=600)
    result = cpi.explain(LinearRegression().fit(X, y), X, y, rows="held_out", clusters=VISITS["patient"])
    assert "600 held-out rows of 60 clusters" in str(result) and "was not checked" in result.methods()


def test_a_level_of_one_row_is_missing_from_some_fold():
    chicks = pd.read_csv(EXAMPLES / "chicks.csv", dtype={"diet": str}).query("chick % 2 == 0")
    chicks.iloc[0, chicks.columns.get_loc("diet")] = "typo"
    found = cpi.dependence(chicks[["day", "diet", "hatch_weight"]], clusters=chicks["chick"], order=chicks["day"])
    assert found.r_squared.between(0, 1).all()
