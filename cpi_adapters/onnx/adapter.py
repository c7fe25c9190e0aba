"""The adapter for an opened ONNX graph."""

from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.gradient_trees.native import with_complements
from cpi_adapters.lineage import reading_trees, unsupported
from cpi_adapters.onnx.forest import read_forest
from cpi_adapters.onnx.model import ONNXModel


class ONNXAdapter:
    """ONNX files of any model that predicts from a table"""

    name = "onnx"

    def accepts(self, model: Any) -> bool:
        return isinstance(model, ONNXModel)

    def load(
        self,
        model: ONNXModel,
        training: cpi.Training | None,
        *,
        output: str | None = None,
        logits: bool = False,
        bagged: bool | None = None,
    ) -> cpi.Forest:
        if logits not in (True, False) or bagged not in (True, False, None):
            raise cpi.CPIError("The options logits and bagged are True or False. The command takes true or false.")
        chosen = model.runtime.outputs.choose(output)
        if logits:
            raise unsupported("With logits=True, an ONNX graph is not read as trees.")
        with reading_trees("ONNX"):
            return read_forest(model, chosen, bagged)

    def native_predict(self, model: ONNXModel, X: Any, *, output: str | None = None, logits: bool = False) -> Any:
        from scipy.special import expit, softmax

        answer = model.answer(X, output)
        if not logits:
            return answer
        scores = answer.astype(np.float64)
        return softmax(scores, axis=1) if scores.shape[1] > 1 else with_complements(expit(scores))
