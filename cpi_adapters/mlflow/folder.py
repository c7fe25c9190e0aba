"""A model's folder, as its MLmodel file describes it."""

import json
from pathlib import Path
from typing import Any

import cpi_engine as cpi
from cpi_adapters.lineage import import_backend

DESCRIPTION = "MLmodel"
LARGEST_DESCRIPTION = 8 << 20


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
        if path.stat().st_size > LARGEST_DESCRIPTION:
            raise cpi.InvalidModelError(
                f"{path} is larger than the limit of {LARGEST_DESCRIPTION >> 20} MiB. Pass the model's own file, from "
                "inside the folder."
            )
        return path.read_text("utf-8-sig")


def _column_names(signature: str | None) -> tuple[str, ...]:
    """Return the names in a signature of columns. One of tensors names no columns."""
    inputs = json.loads(signature or "[]")
    is_named = all(isinstance(each.get("name"), str) and each.get("type") != "tensor" for each in inputs)
    return tuple(each["name"] for each in inputs) if is_named else ()
