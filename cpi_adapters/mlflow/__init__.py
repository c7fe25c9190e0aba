"""MLflow's model folders."""

import sys
from pathlib import Path
from typing import Any

import cpi_engine as cpi
from cpi_adapters.lineage import descends_from
from cpi_adapters.mlflow.folder import DESCRIPTION, Folder, version_notes
from cpi_adapters.mlflow.python_function import PythonFunction, load_python_function

# The flavors whose own file an adapter or the engine can open, and the key that names this file.
FILE_KEYS = {
    "sklearn": "pickled_model",
    "xgboost": "data",
    "lightgbm": "data",
    "catboost": "data",
    "onnx": "data",
    "statsmodels": "data",
}


@cpi.hookimpl
def cpi_open_model(model: Any, trust: bool) -> cpi.Source | None:
    if descends_from(model, "mlflow", "PyFuncModel"):
        return cpi.Source(PythonFunction(model))
    if not isinstance(model, Path):
        return None
    path = model.parent if model.name == DESCRIPTION else model
    return _open(Folder(path), trust) if (path / DESCRIPTION).is_file() else None


def _open(folder: Folder, trust: bool) -> cpi.Source:
    flavor = next((name for name in FILE_KEYS if name in folder.flavors), None)
    if flavor is None:
        return cpi.Source(load_python_function(folder, trust), notes=version_notes(folder, "python_function"))
    settings = folder.flavors[flavor]
    if trust and settings.get("code"):  # a pickle may refer to these modules
        code = str(folder.inside(settings["code"]))
        sys.path += [] if code in sys.path else [code]
    file = folder.inside(settings[FILE_KEYS[flavor]])
    if file.name == DESCRIPTION:
        raise cpi.InvalidModelError(f"{file} names itself, which is not a model. Save the model again.")
    return cpi.Source(file, columns=folder.columns, notes=version_notes(folder, flavor))
