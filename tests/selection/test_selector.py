"""`Selector` behaves as scikit-learn's own selectors do."""

import numpy as np
import pytest
import sklearn
from sklearn import linear_model, model_selection, pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import cpi_engine as cpi
from tests.selection.test_select import X, Y

SITE = np.arange(len(X)) // 10


def selector(**settings):
    return cpi.Selector(linear_model.Ridge(), cv=2, keep="a", **settings)


@parametrize_with_checks([cpi.Selector(linear_model.Ridge(), cv=2)])
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.slow
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_frame_keeps_its_names_rows_and_types():
    rows = X.assign(b=X["b"].astype("float32"), site=SITE).set_axis(X.index[::-1])
    fitted = selector(clusters="site").fit(rows, Y.to_numpy())
    assert fitted.transform(rows).equals(rows[["a", "b"]]) and list(fitted.get_feature_names_out()) == ["a", "b"]
    assert fitted.selection_.info["n_clusters"] == 40
    with pytest.raises(ValueError, match="feature names"):
        fitted.transform(rows[rows.columns[::-1]])


@pytest.mark.parametrize("routing", [False, True])
def test_clusters_arrive_as_groups(routing):
    steps = pipeline.make_pipeline(selector(), linear_model.Ridge())
    with sklearn.config_context(enable_metadata_routing=routing):
        steps.fit(X, Y, **{"groups" if routing else "selector__groups": SITE})
        assert steps[0].selection_.info["n_clusters"] == 40 and steps.score(X, Y) > 0.9


@pytest.mark.slow
def test_cross_validation_routes_the_clusters_and_weights():
    with sklearn.config_context(enable_metadata_routing=True):
        last = linear_model.Ridge().set_fit_request(sample_weight=False).set_score_request(sample_weight=False)
        steps = pipeline.make_pipeline(selector().set_fit_request(sample_weight=True), last)
        params = {"groups": SITE, "sample_weight": 1.0 + SITE % 2}
        fits = model_selection.cross_validate(
            steps, X, Y, cv=model_selection.GroupKFold(2), params=params, return_estimator=True
        )
    assert [
        (info["n_clusters"], info["weighted"]) for info in (fit[0].selection_.info for fit in fits["estimator"])
    ] == [(20, True)] * 2


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_other_frames_stay_what_they_are(library):
    module = pytest.importorskip(library)
    frame = (module.DataFrame if library == "polars" else module.table)(X.to_dict("list"))
    kept = selector().fit_transform(frame, Y)
    assert type(kept) is type(frame) and kept.shape == (len(X), 2)


class Recording(linear_model.Ridge):
    def fit(self, X, y, sample_weight=None, row_number=None, tag=None):
        assert tag == "ours" and list(row_number) == list(X.index) and list(sample_weight) == list(1 + X.index % 2)
        return super().fit(X, y, sample_weight)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("kind", [cpi.Selector, cpi.ImportanceEstimator])
def test_the_parameters_of_fit_reach_every_copy_with_its_own_rows(kind, routing):
    parameters = {"sample_weight": 1 + np.arange(len(X)) % 2, "row_number": list(X.index), "tag": "ours"}
    with sklearn.config_context(enable_metadata_routing=routing):
        inner = Recording().set_fit_request(**dict.fromkeys(parameters, True)) if routing else Recording()
        steps = pipeline.Pipeline([("ours", kind(pipeline.Pipeline([("last", inner)]), cv=2))])
        steps.fit(X, Y, **{name if routing else f"ours__last__{name}": value for name, value in parameters.items()})
    assert (steps[0].selection_ if kind is cpi.Selector else steps[0].importance_).info["weighted"]
