import numpy as np
import pytest

import cpi_engine as cpi
from tests.support import correlated, grow

(X, signal), (NEW_X, new_signal) = correlated(300), correlated(100, seed=1)
WORDS = np.array(["high", "low", "mid"])
y, new_y = (np.array([1, 2, 0])[np.digitize(each, [-1, 1])] for each in (signal, new_signal))


@pytest.mark.parametrize("backend", ["sklearn", "xgboost", "lightgbm"])
def test_words_stand_for_numbered_classes_only_where_they_fit(backend):
    model = grow(backend, X, y, 10)
    result = cpi.importance(model, X, WORDS[y])
    assert result.values.equals(cpi.importance(model, X, y).values) and list(result.per_output.index) == list(WORDS)
    with pytest.raises(cpi.DataMismatchError, match=r"^(?!.*never saw; its classes)"):
        cpi.importance(model, X, WORDS[::-1][y])

    forest = cpi.load_forest(model, X, y)
    held_out = cpi.importance(forest, NEW_X, WORDS[new_y], rows="held_out")
    assert held_out.values.equals(cpi.importance(forest, NEW_X, new_y, rows="held_out").values)
    with pytest.raises(cpi.DataMismatchError, match="in this order"):
        cpi.importance(forest, NEW_X, WORDS[[0, 2, 1]][new_y], rows="held_out")


def test_words_are_verified_also_where_the_bags_are_unknown():
    forest = cpi.load_forest(grow("sklearn", X, y, 10))
    forest = forest.replace(trees=[tree.replace(in_bag=None) for tree in forest.trees])
    with pytest.raises(cpi.DataMismatchError, match="in this order"):
        cpi.load_forest(forest, X, WORDS[::-1][y])
