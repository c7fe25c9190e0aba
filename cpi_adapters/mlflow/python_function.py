"""A model that only MLflow itself can run, through the flavor python_function."""

from typing import Any

import numpy as np
import pandas as pd

import cpi_engine as cpi
from cpi_adapters.lineage import import_backend
from cpi_adapters.mlflow.folder import Folder


class PythonFunction:
    """Gives a loaded model the columns of its signature, with the types that MLflow insists on."""

    def __init__(self, loaded: Any) -> None:
        self.loaded = loaded
        schema = loaded.metadata.get_input_schema()
        self.types: list[np.dtype] = []
        if schema is not None and not schema.is_tensor_spec():
            self.types = schema.numpy_types()
            self.n_features_in_ = len(self.types)
            if schema.has_input_names() and all(isinstance(name, str) for name in schema.input_names()):
                self.feature_names_in_ = schema.input_names()

    def predict(self, X: Any) -> Any:
        if self.types:
            X = pd.DataFrame(X, copy=True)
            X.columns = getattr(self, "feature_names_in_", range(len(self.types)))
            for at, wanted in enumerate(self.types):
                X.isetitem(at, _with_type(X.iloc[:, at], wanted))
        answer = self.loaded.predict(X)
        return pd.DataFrame(answer) if isinstance(answer, dict) else answer


def _with_type(column: pd.Series, wanted: np.dtype) -> pd.Series:
    """Convert what a table file cannot tell apart, such as 1 and 1.0. MLflow refuses anything else itself."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object).infer_objects()
    if column.dtype.kind not in "biuf" or wanted.kind not in "bif":
        return column
    keeps_values = wanted.kind == "f" or (column.notna().all() and (column.astype(wanted) == column).all())
    return column.astype(wanted) if keeps_values else column


def load_python_function(folder: Folder, trust: bool) -> PythonFunction:
    if "python_function" not in folder.flavors:
        raise cpi.UnsupportedModelError(
            f"The MLflow model {folder.path} has no flavor that Python can run, only {sorted(folder.flavors)}. Pass "
            "the model's own file, from inside the folder."
        )
    if not trust:
        raise cpi.CPIError(
            f"The MLflow model {folder.path} is Python code, and loading it can run anything. If you trust its source, "
            "pass cpi.open_model(path, trust=True) as the model, or --trust."
        )
    mlflow = import_backend("mlflow", f"Running the MLflow model {folder.path}")
    return PythonFunction(mlflow.pyfunc.load_model(folder.path.as_uri()))
