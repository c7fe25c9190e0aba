"""A model's folder as its MLmodel file describes it, and the versions of the libraries that saved it."""

import json
import re
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import cpi_engine as cpi
from cpi_adapters.lineage import import_backend

DESCRIPTION = "MLmodel"
MAX_DESCRIPTION_BYTES = 8 << 20
# The key under which a flavor stores its library's version, and that library.
VERSION_KEYS = {
    "sklearn_version": "scikit-learn",
    "xgb_version": "xgboost",
    "lgb_version": "lightgbm",
    "catboost_version": "catboost",
    "onnx_version": "onnx",
    "statsmodels_version": "statsmodels",
}
# These flavors may hold objects of any library.
OF_PYTHON_OBJECTS = ("sklearn", "statsmodels", "python_function")
REQUIREMENTS = "requirements.txt"


class Folder:
    """`flavors` are the ways in which the model was saved, each with its settings."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        yaml = import_backend("yaml", f"Reading the MLflow model {path}", extra="mlflow")
        description = yaml.safe_load(self.read_text(DESCRIPTION))
        self.flavors: dict[str, dict[str, Any]] = dict(description["flavors"])
        self.columns = _column_names((description.get("signature") or {}).get("inputs"))

    def inside(self, name: str) -> Path:
        """Return the path of a part of the model."""
        path = (self.path / name).resolve()
        if self.path not in path.parents or not path.exists():
            raise cpi.InvalidModelError(
                f"The MLflow model {self.path} needs {name!r}, which is not inside its folder. Copy or download the "
                "whole folder again."
            )
        return path

    def read_text(self, name: str) -> str:
        path = self.inside(name)
        if path.stat().st_size > MAX_DESCRIPTION_BYTES:
            raise cpi.InvalidModelError(
                f"{path} is larger than the limit of {MAX_DESCRIPTION_BYTES >> 20} MiB. Pass the model's own file, "
                "from inside the folder."
            )
        return path.read_text("utf-8-sig")


def _column_names(signature: str | None) -> tuple[str, ...]:
    """Return the names in a signature of columns. One of tensors names no columns."""
    inputs = json.loads(signature or "[]")
    is_named = all(isinstance(each.get("name"), str) and each.get("type") != "tensor" for each in inputs)
    return tuple(each["name"] for each in inputs) if is_named else ()


def version_notes(folder: Folder, flavor: str) -> list[str]:
    saved = {}
    if flavor in OF_PYTHON_OBJECTS and (folder.path / REQUIREMENTS).is_file():
        saved = dict(re.findall(r"(?m)^(?!mlflow)([\w.-]+)==([\w.+]+)", folder.read_text(REQUIREMENTS)))
    settings = folder.flavors[flavor]
    saved |= {library: str(settings[key]) for key, library in VERSION_KEYS.items() if key in settings}
    unequal = [
        f"{library} {then} (here {now})"
        for library, then in sorted(saved.items())
        if (now := _installed(library)) not in (None, then)
    ]
    advice = "If it predicts otherwise here than where it runs, install those versions."
    return [f"The model was saved with {', '.join(unequal)}. {advice}"] if unequal else []


def _installed(library: str) -> str | None:
    for name in (library, f"{library}-cpu"):
        with suppress(PackageNotFoundError):
            return version(name)
    return None
