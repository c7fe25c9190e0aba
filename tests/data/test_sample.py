"""X and y as users bring them."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import cpi_engine as cpi
from cpi_engine.data.labels import name_finder
from tests.support import correlated, reference_case


def read_only(X, _):
    array = X.to_numpy().copy()
    array.flags.writeable = False
    return array


def memory_mapped(X, folder):
    np.save(folder / "X.npy", X.to_numpy())
    return np.load(folder / "X.npy", mmap_mode="r")


FORMS = {
    "reversed": lambda X, _: X.iloc[:, ::-1],
    "extra column": lambda X, _: X.assign(note="text"),
    "upper case": lambda X, _: X.rename(columns=str.upper),
    "read-only": read_only,
    "memory-mapped": memory_mapped,
    "lists": lambda X, _: X.to_numpy().tolist(),
    "nullable": lambda X, _: X.astype("Float64"),
    "arrow dtypes": lambda X, _: X.astype("float64[pyarrow]"),
    "arrow table": lambda X, _: pytest.importorskip("pyarrow").table(X),
    "polars": lambda X, _: pytest.importorskip("polars").from_pandas(X),
    "sparse": lambda X, _: sparse.csr_matrix(X),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_x_gives_the_same_result(regression, tmp_path, form):
    model, X, y = regression
    before = X.copy()
    assert cpi.importance(model, FORMS[form](X, tmp_path), y).per_tree.equals(cpi.importance(*regression).per_tree)
    assert X.equals(before)


@pytest.mark.parametrize("form", ["nullable", "arrow dtypes", "polars"])
def test_every_kind_of_null_is_missing(form):
    path, X, y, _ = reference_case("missing")
    assert cpi.importance(path, FORMS[form](X, None), y).values.equals(cpi.importance(path, X, y).values)


def test_sparse_x_is_never_made_dense(monkeypatch):
    X = sparse.random(300, 40, density=0.2, format="csr", random_state=0)
    X.data -= 0.3
    dense = X.toarray()
    y = dense[:, 0] + dense[:, 1]
    model = RandomForestRegressor(5, random_state=0).fit(X, y)
    for kind in (sparse.csr_matrix, sparse.csc_matrix):
        monkeypatch.setattr(kind, "toarray", None)
    assert cpi.importance(model, X, y).per_tree.equals(cpi.importance(model, dense, y).per_tree)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: (X.drop(columns="c"), y), "lacks 'c'"),
        (lambda X, y: (X.to_numpy()[:, :3], y), "3 columns"),
        (lambda X, y: (pd.concat([X, X["a"]], axis=1), y), "several columns named 'a'"),
        (lambda X, y: (X.assign(a="tall"), y), "'a' must hold numbers, but holds 'tall'"),
        (lambda X, y: (X[:0], y[:0]), "no rows"),
        (lambda X, y: (X, y[1:]), "y has 199"),
        (lambda X, y: (X, y.mask(y.index == 4)), r"missing \(NaN\).*row 5"),
        (lambda X, y: (X, X), "1 target"),
        (lambda X, y: (X.sort_values("a"), y.sort_values()), "same index in another order"),
    ],
)
def test_data_that_does_not_fit_is_explained(regression, change, message):
    with pytest.raises(cpi.DataMismatchError, match=message):
        cpi.importance(regression.model, *change(regression.X, regression.y))


def test_an_unnamed_model_takes_columns_by_position_and_borrows_their_names():
    X, y = correlated(80)
    model = RandomForestRegressor(5, random_state=0).fit(X.to_numpy(), y)
    plain, named = cpi.importance(model, X.to_numpy(), y).values, cpi.importance(model, X, y).values
    assert plain.index.tolist() == ["x0", "x1", "x2", "x3"] and named.equals(plain.set_axis(named.index))
    assert named.index.tolist() == list("abcd")


def test_categories_are_mapped_by_label():
    path, X, y, _ = reference_case("characters")
    labelled = X.select_dtypes(exclude=["number", "bool"])
    recoded = X.assign(**{name: pd.Categorical(X[name], sorted(set(X[name]), reverse=True)) for name in labelled})
    assert cpi.importance(path, recoded, y).values.equals(cpi.importance(path, X, y).values)


def test_a_label_is_found_however_it_was_read():
    feature = cpi.Feature(name="f", categories=("None", "NA", "10", "é", "007", "7", "TRUE"))
    assert feature.encode(["é", "NA", "None", 10, 10.0, "007", 7, True]).tolist() == [3, 1, 0, 2, 2, 4, 5, 6]
    with pytest.warns(UserWarning, match="keep_default_na=False"):
        assert np.isnan(feature.encode([None, np.nan, ""])).all()
    with pytest.raises(cpi.DataMismatchError, match="'e'"):
        feature.encode(["e"])


def test_a_new_label_is_routed_as_the_library_does_with_a_warning():
    with pytest.warns(UserWarning, match="'c'"):
        assert cpi.Feature(categories=("a", "b"), unknown="extra").encode(["c", "b"]).tolist() == [2, 1]


@pytest.mark.parametrize("labels", [["a", "b", "c"], [1, 5, 9], [False, True]])
def test_relabelling_classes_changes_nothing(labels):
    X, y = correlated(120)
    codes = pd.qcut(y, len(labels), labels=False).to_numpy()
    plain, named = (
        cpi.importance(RandomForestClassifier(5, random_state=0).fit(X, each), X, each)
        for each in (codes, np.array(labels)[codes])
    )
    assert named.values.equals(plain.values) and named.per_output.index.tolist() == labels


def test_an_unknown_class_is_named(classification):
    model, X, y = classification
    with pytest.raises(cpi.DataMismatchError, match="'huge'"):
        cpi.importance(model, X, y.replace("high", "huge"))


@pytest.mark.parametrize(
    ("stored", "given", "found"),
    [("dose.5", "dose>5", True), ("X2nd.dose", "2nd Dose", True), ("dose<5", "dose>5", False), ("A+", "A", False)],
)
def test_a_rewritten_name_is_found_but_one_symbol_never_stands_for_another(stored, given, found):
    assert (name_finder([given])(stored) == 0) == found


def test_named_targets_are_found_in_any_order():
    (X, _), (new, _) = correlated(100), correlated(50, seed=1)
    forest = cpi.load_forest(RandomForestRegressor(3, random_state=0).fit(X, X[["a", "c"]]))
    forest = forest.replace(targets=[cpi.Target(name="a"), cpi.Target(name="c")])
    one, other = (cpi.importance(forest, new, new[list(names)], "marginal", rows="held_out") for names in ("ac", "ca"))
    assert one.per_output.equals(other.per_output)
