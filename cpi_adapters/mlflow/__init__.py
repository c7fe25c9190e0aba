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
        return _own_model(model) or cpi.Source(PythonFunction(model), name="An MLflow model")
    if not isinstance(model, Path):
        return None
    path = model.parent if model.name == DESCRIPTION else model
    return _open(Folder(path), trust) if (path / DESCRIPTION).is_file() else None


def _own_model(loaded: Any) -> cpi.Source | None:
    """Reach the library's own model, since the pyfunc of a classifier gives only labels."""
    if loaded.metadata.flavors.keys().isdisjoint(("sklearn", "xgboost", "lightgbm", "catboost")):
        return None
    schema = loaded.metadata.get_input_schema()
    is_named = schema is not None and schema.has_input_names() and not schema.is_tensor_spec()
    try:
        return cpi.Source(loaded.get_raw_model(), columns=schema.input_names() if is_named else ())
    except (AttributeError, NotImplementedError):  # an older MLflow
        return None


def _open(folder: Folder, trust: bool) -> cpi.Source:
    flavor = next((name for name in FILE_KEYS if name in folder.flavors), None)
    if flavor is None:
        if trust and (code := folder.flavors.get("python_function", {}).get("code")):
            _prefer_saved_code(folder.inside(code))
        loaded = load_python_function(folder, trust)
        return cpi.Source(loaded, notes=version_notes(folder, "python_function"), name="An MLflow model")
    settings = folder.flavors[flavor]
    if trust and settings.get("code"):  # a pickle may refer to these modules
        _prefer_saved_code(folder.inside(settings["code"]))
    file = folder.inside(settings[FILE_KEYS[flavor]])
    if file.name == DESCRIPTION:
        raise cpi.InvalidModelError(f"{file} names itself, which is not a model. Save the model again.")
    # The file does not say that it was a Booster, which predicts with all its rounds.
    arguments = {"rounds": "all"} if settings.get("model_class") == "xgboost.core.Booster" else {}
    return cpi.Source(file, arguments, columns=folder.columns, notes=version_notes(folder, flavor))


def _prefer_saved_code(code: Path) -> None:
    """Put the folder's modules first, as MLflow does. One that is already imported from elsewhere must be the same."""
    for saved in code.rglob("*.py"):
        name = ".".join(saved.relative_to(code).with_suffix("").parts).removesuffix(".__init__")
        imported = getattr(sys.modules.get(name), "__file__", None)
        if imported and Path(imported).is_file() and Path(imported).read_bytes() != saved.read_bytes():
            raise cpi.UnsupportedModelError(
                f"The module {name} is already imported from {imported}, and differs from the one that was saved with "
                "the model. Open the model in a new process, before that module is imported."
            )
    sys.path[:] = [str(code), *(entry for entry in sys.path if entry != str(code))]
