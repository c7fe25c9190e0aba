import shutil

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import cpi_engine as cpi
from cpi_engine.plots.canvas import new_figure
from cpi_engine.results import loss_increases
from tests.benchmarks.designs import strobl
from tests.benchmarks.forests import LIBRARIES, forest_of
from tests.support import correlated, grow

X, y, *_ = strobl(1000, 0)


def alike(X=X, seed=0, library="sklearn", depth=None, y=y):
    return grow(library, X, y, 50, depth, 5, 1 / 3, seed)


@pytest.fixture(scope="module")
def model():
    return alike()


@pytest.mark.slow
def test_libraries_grown_alike_agree():
    libraries = [name for name in LIBRARIES if name != "ranger" or shutil.which("Rscript")]
    comparison = cpi.compare({name: forest_of(name, X, y, 100, leaf=5, features=0.5) for name in libraries}, X, y)
    assert comparison.agreement.min(axis=None) > 0.95
    assert comparison.disagreements.empty


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"n_repeats": 1}])
def test_a_forest_agrees_with_itself(model, options):
    comparison = cpi.compare({"a": model, "b": model}, X, y, **options)
    assert (comparison.agreement == 1).all(axis=None) and comparison.disagreements.empty


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_two_seeds_are_not_flagged(model, seed):
    assert cpi.compare({"a": model, "b": alike(seed=seed)}, X, y).disagreements.empty


@pytest.mark.slow
def test_a_leaked_target_is_named_first(model):
    leaky = X.assign(leak=y + np.random.default_rng(0).normal(size=len(y)))
    comparison = cpi.compare({"clean": model, "leaky": alike(leaky)}, leaky, y)
    assert comparison.disagreements.iloc[0][["feature", "cause"]].tolist() == ["leak", "missing"]
    assert comparison.values["clean"]["leak"] == 0 and comparison.agreement["clean"]["leaky"] < 0.5


@pytest.mark.slow
@pytest.mark.parametrize("feature", ["x1", "x5", "x7"])
def test_a_dropped_feature_is_named_first(model, feature):
    comparison = cpi.compare({"all": model, "less": alike(X.drop(columns=feature))}, X, y)
    assert comparison.disagreements["feature"][0] == feature
    assert f"not given {feature!r}" in repr(comparison).replace("\n ", "")


@pytest.mark.slow
def test_dropping_noise_is_not_flagged(model):
    assert cpi.compare({"all": model, "less": alike(X.drop(columns="x12"))}, X, y).disagreements.empty


@pytest.mark.slow
def test_the_grid_is_blamed_where_depth_alone_makes_the_difference():
    with pytest.warns(UserWarning, match="The grid itself sets 'deep' and 'shallow' apart"):
        comparison = cpi.compare({"deep": grow("sklearn", X, y, 50, None, 1), "shallow": alike(depth=6)}, X, y, "grid")
    assert "grid" in set(comparison.disagreements["cause"])


def test_values_agreement_and_facts_follow_their_definitions():
    one, other = (alike(seed=seed).set_params(oob_score=True).fit(X, y) for seed in (0, 1))
    comparison = cpi.compare({"a": one, "b": other}, X, y)
    assert comparison.values["b"].tolist() == cpi.importance(other, X, y, "matched").values.tolist()
    a, b = (values.clip(lower=0) / values.clip(lower=0).sum() for _, values in comparison.values.items())
    assert comparison.agreement["a"]["b"] == pytest.approx(np.minimum(a, b).sum())
    facts = comparison.forests.loc["a"]
    assert facts["oob_loss"] == pytest.approx(np.mean((one.oob_prediction_ - y) ** 2))
    assert facts["depth"] == np.mean([tree.get_depth() for tree in one])
    assert facts["leaf_size"] == pytest.approx(np.mean([t.tree_.n_node_samples[0] / t.get_n_leaves() for t in one]))
    assert facts["bag_share"] == pytest.approx(0.632, abs=0.01) and facts["trees"] == 50


def test_features_are_aligned_however_a_library_renamed_or_coded_them():
    X, y = correlated(400)
    X = X.rename(columns={"a": "first one"}).assign(c=pd.cut(X["c"], 3, labels=["u", "v", "w"]))
    labels = pd.Series(np.where(y > 0, "yes", "no"))
    models = {
        "dummies": grow("sklearn", pd.get_dummies(X[X.columns[::-1]]), labels),
        "renamed": grow("lightgbm", X, labels),
        "numbered": grow("xgboost", X, (y > 0).astype(int)),
    }
    comparison = cpi.compare(models, X, labels)
    assert sorted(comparison.values.index) == sorted(X)
    assert (comparison.ranks.loc[["first one", "c"]] <= 2).all(axis=None) and comparison.disagreements.empty
    assert {result.info["loss"] for result in comparison.results.values()} == {"brier"}
    grouped = cpi.compare(models, X, labels, groups={"pair": ["first one", "b"]}, features=["pair", "c"])
    assert sorted(grouped.values.index) == ["c", "pair"]


def test_an_array_takes_its_names_from_a_model(model):
    comparison = cpi.compare({"bare": alike(X.to_numpy()), "named": model}, X.to_numpy(), y)
    assert list(comparison.values.index) == list(X) and comparison.agreement["bare"]["named"] == 1
    with pytest.raises(cpi.DataMismatchError, match="another order"):
        cpi.compare({"a": model, "b": alike(X[X.columns[::-1]])}, X.to_numpy(), y)


def test_models_of_another_target_or_task_are_refused(model):
    with pytest.raises(cpi.DataMismatchError, match=r"Model 'other': .*another target"):
        cpi.compare({"model": model, "other": grow("sklearn", X, y + X["x8"])}, X, y)
    binary = (y > 0).astype(int)
    with pytest.raises(cpi.DataMismatchError, match="one task"):
        cpi.compare({"a": grow("sklearn", X, binary), "b": grow("sklearn", X, binary * 1.0)}, X, binary)


def test_on_held_out_rows_a_model_of_another_target_is_noticed(model):
    new = strobl(300, 1)
    with pytest.warns(UserWarning, match="'other' predicts no better than a constant"):
        cpi.compare({"model": model, "other": grow("sklearn", X, -y)}, new.X, new.y, rows="held_out")
    named = {name: cpi.load_forest(model).replace(targets=[cpi.Target(name=name)]) for name in ("price", "weight")}
    with pytest.raises(cpi.DataMismatchError, match="different targets"):
        cpi.compare(named, new.X, new.y, rows="held_out")


def test_what_cannot_be_compared_is_refused(model):
    with pytest.raises(cpi.CPIError, match="two or more"):
        cpi.compare([model, model], X, y)
    with pytest.raises(cpi.InBagError, match=r"Model 'b': .*\n.*held_out"):
        cpi.compare({"a": model, "b": Ridge().fit(X, y)}, X, y)


@pytest.mark.slow
def test_a_pipeline_that_mixes_columns_is_compared_as_a_whole(model):
    comparison = cpi.compare({"a": model, "b": make_pipeline(PCA(), alike()).fit(X, y)}, X, y)
    assert comparison.values["a"].tolist() == cpi.explain(model, X, y).values.tolist()


@pytest.mark.parametrize("loss", [None, "r2"])
def test_any_models_are_compared_and_their_verdicts_set_side_by_side(loss):
    table, outcome = correlated(400)
    outcome = outcome + 2 * table["d"] ** 2
    models = {"line": Ridge(), "boosted": lgb.LGBMRegressor(n_estimators=40, verbose=-1)}
    comparison = cpi.compare(models, table, outcome, cv=3, loss=loss)
    assert comparison.verdicts.loc[["c", "d"]].to_numpy().tolist() == [["needed", "needed"], ["used", "needed"]]
    assert comparison.disagreements.iloc[0][["feature", "cause"]].tolist() == ["d", "models"]
    assert "Verdicts" in str(comparison) and comparison.plot("values", ax=new_figure()).get_xlabel()


@pytest.mark.slow
def test_a_stand_in_for_an_omitted_feature_is_blamed_on_the_inputs():
    twins = X.assign(twin=X["x5"] + np.random.default_rng(0).normal(0, 0.02, len(X)))
    found = cpi.compare({"both": alike(twins), "one": alike(twins.drop(columns="x5"))}, twins, y).disagreements
    assert found.iloc[0][["feature", "cause"]].tolist() == ["twin", "inputs"]


@pytest.mark.slow
def test_differences_between_classes_trees_are_no_noise():
    classes = np.select([X["x5"] > 0.5, X["x6"] > 0], [0, 1], 2)
    models = {
        name: grow("lightgbm", X[columns], classes, 40, 3)
        for name, columns in {"a": ["x5", "x6"], "b": ["x5", "x8"]}.items()
    }
    assert cpi.compare(models, X, classes).disagreements["noise"].max() < 0.1


def test_automatic_groups_are_the_same_in_every_call():
    """Columns that are fixed for a town seem to predict each other, unless the towns are kept apart."""
    rng, town = np.random.default_rng(0), np.repeat(np.arange(25), 20)
    X = pd.DataFrame({name: rng.normal(size=25)[town] for name in ("age", "height", "income")})
    X["dose"] = rng.normal(size=500)
    X["weight"] = X["dose"] + 0.2 * rng.normal(size=500)
    y, options = X["age"] + X["dose"] + rng.normal(size=500), {"cv": 5, "clusters": town, "groups": "auto"}
    compared = cpi.compare({"a": Ridge(), "b": Ridge(10)}, X, y, **options, random_state=3)
    alone = cpi.explain(Ridge(), X, y, **options, random_state=3)
    assert (
        alone.groups == cpi.dependence(X, clusters=town, random_state=3).groups == {"dose + weight": ["dose", "weight"]}
    )
    pd.testing.assert_frame_equal(compared.explanations["a"].to_frame(), alone.to_frame())


@pytest.mark.parametrize("kind", ["forests", "lines"])
def test_a_model_without_the_main_feature_and_its_copy_does_not_agree(kind):
    table, outcome = correlated(500)
    table["b"] = table["a"] + 0.01 * table["b"]
    less = table.drop(columns=["a", "b"])
    if kind == "forests":
        found = cpi.compare({"whole": alike(table, y=outcome), "less": alike(less, y=outcome)}, table, outcome)
    else:
        found = cpi.compare(
            {"whole": Ridge().fit(table, outcome), "less": Ridge().fit(less, outcome)}, table, outcome, cv=3
        )
    assert found.agreement["whole"]["less"] < 0.3 and found.losses["ci_low"]["less"] > 2
    assert found.disagreements.iloc[0][["feature", "cause"]].tolist() == ["a + b", "missing"]


@pytest.mark.slow
def test_two_seeds_agree_though_every_feature_has_an_exact_copy():
    table, outcome = correlated(500)
    table = table[["a", "c"]].join(table[["a", "c"]].add_suffix("2")).assign(d=table["d"])
    found = cpi.compare({str(seed): alike(table, seed, y=outcome) for seed in range(2)}, table, outcome)
    assert found.agreement.min(axis=None) > 0.95 and found.disagreements.empty
    joint = [
        cpi.importance(alike(table, seed, y=outcome), table, outcome, "matched", groups=found.sets).values
        for seed in range(2)
    ]
    shares = [values.clip(lower=0) / values.clip(lower=0).sum() for values in joint]
    assert list(found.sets) == ["a + a2", "c + c2"] and found.agreement["0"]["1"] == pytest.approx(
        np.minimum(*shares).sum()
    )


def test_the_losses_have_the_paired_t_test():
    models = {
        "first": lambda rows: 5 * rows["x1"] + 5 * rows["x2"],
        "second": lambda rows: 5 * rows["x1"] + 6.5 * rows["x2"],
    }
    errors = [(model(X) - y) ** 2 for model in models.values()]
    losses, test = cpi.compare(models, X, y, rows="held_out", features="x1").losses, ttest_rel(*errors[::-1])
    assert losses["loss"].tolist() == pytest.approx(np.mean(errors, axis=1))
    assert losses.loc["second", ["ci_low", "ci_high"]].tolist() == pytest.approx(test.confidence_interval(), rel=0.01)
    assert losses["p_value"].tolist() == pytest.approx([1, test.pvalue], rel=0.02)


def test_a_score_is_held_against_what_the_first_model_loses():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=list("abc"))
    outcome = rows["a"] + rows["c"] / 20
    models = {"old": lambda table: table["a"] + 0 * table["b"], "new": lambda table: table["a"] + table["b"] / 8}
    by_score, by_error = (
        loss_increases(cpi.compare(models, rows, outcome, rows="held_out", loss=loss))["difference"]["new"]
        for loss in ("r2", None)
    )
    assert by_score == pytest.approx(by_error) and by_score > 4


def test_two_losses_do_not_share_a_column():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(200, 2)), columns=list("ab"))
    times = np.rec.fromarrays([np.arange(200) % 4 > 0, rng.exponential(np.exp(-rows["a"]))], names="event,time")
    cox = pytest.importorskip("sksurv.linear_model").CoxPHSurvivalAnalysis().fit(rows, times)
    models = {"curves": cox, "risk": lambda table: cox.predict(table) + 0}
    with pytest.raises(cpi.CPIError, match='loss="concordance"'):
        cpi.compare(models, rows, times, rows="held_out")
    losses = cpi.compare(models, rows, times, rows="held_out", loss="concordance").losses
    assert losses["difference"]["risk"] == pytest.approx(0, abs=0.005)
