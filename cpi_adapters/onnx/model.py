"""An ONNX graph with the methods and attributes of a fitted estimator."""

from typing import Any

import numpy as np
import pandas as pd

from cpi_adapters.onnx.runtime import Runtime, read_classes


class ONNXModel:
    """A graph that names no classes. Its inputs name the columns if there are several, of one column each."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        widths = [each.width or 0 for each in runtime.inputs]
        if all(widths):
            self.n_features_in_ = sum(widths)
        if len(widths) > 1 and set(widths) == {1}:
            self.feature_names_in_ = [each.name for each in runtime.inputs]
            self.categories_ = [each.labels for each in runtime.inputs]

    def predict(self, X: Any) -> np.ndarray:
        return self.answer(X)

    def answer(self, X: Any, output: str | None = None) -> np.ndarray:
        return self.runtime.run(X, self.runtime.outputs.choose(output))


class ONNXLabeller(ONNXModel):
    """A graph that gives only labels."""

    def __init__(self, runtime: Runtime, classes: list[Any]) -> None:
        super().__init__(runtime)
        self.classes_ = classes

    def predict(self, X: Any) -> np.ndarray:
        if labels := self.runtime.outputs.labels:
            return self.answer(X, labels[0])[:, 0]
        return np.array(self.classes_)[self.answer(X).argmax(axis=1)]


class ONNXScorer(ONNXLabeller):
    """A graph that gives labels, and scores that are no probabilities."""

    def decision_function(self, X: Any) -> np.ndarray:
        scores = self.answer(X)
        if len(self.classes_) > 2:
            return scores
        # Exporters differ on which column rises with the second class.
        is_second = self.predict(X) == self.classes_[1]
        return np.where(is_second, 1, -1) * np.abs(scores[:, -1])


class ONNXClassifier(ONNXLabeller):
    """A graph that gives probabilities."""

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.answer(X)


def model_of(proto: Any) -> ONNXModel:
    runtime = Runtime(proto)
    classes = read_classes(runtime.graph, runtime.outputs)
    if classes is None:
        return ONNXModel(runtime)
    if not runtime.outputs.scores:
        return ONNXLabeller(runtime, classes)
    return ONNXScorer(runtime, classes) if _gives_other_scores(runtime) else ONNXClassifier(runtime, classes)


def are_shares(scores: np.ndarray) -> bool:
    has_other_sums = scores.shape[1] > 1 and np.abs(scores.sum(axis=1) - 1).max() > 1e-3
    return not (has_other_sums or scores.min() < -1e-6 or scores.max() > 1 + 1e-6)


def _gives_other_scores(runtime: Runtime) -> bool:
    """Try a made-up row, since exporters call any scores probabilities. The engine checks those of the real rows."""
    row: list[Any] = []
    for each in runtime.inputs:
        row += [next(iter(each.labels), 1)] * (each.width or 1)
    try:
        return not are_shares(runtime.run(pd.DataFrame([row]), runtime.outputs.choose(None)))
    except Exception:
        return False
