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
        self.columns = [] if schema is None or schema.is_tensor_spec() else schema.inputs
        self.is_named = all(isinstance(column.name, str) for column in self.columns)
        # With an optional column, it reads whichever of them X has.
        if self.columns and all(getattr(column, "required", True) for column in self.columns):
            self.n_features_in_ = len(self.columns)
            if self.is_named:
                self.feature_names_in_ = [column.name for column in self.columns]

    def predict(self, X: Any) -> Any:
        if self.columns:
            X = pd.DataFrame(X, copy=True)
            names = [column.name for column in self.columns] if self.is_named else range(len(self.columns))
            if hasattr(self, "n_features_in_"):
                X.columns = names
            for name, column in zip(names, self.columns, strict=True):
                if name in X and hasattr(column.type, "to_numpy"):  # lists and objects have no such type
                    X[name] = _with_type(X[name], column.type.to_numpy())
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
