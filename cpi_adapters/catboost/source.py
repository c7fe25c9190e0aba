"""A CatBoost model from its file, and the JSON document of a model."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import cpi_engine as cpi
from cpi_adapters.catboost.declared import DeclaredLoss
from cpi_adapters.lineage import descends_from, import_backend

BINARY_START = b"CBM1"
JSON_START = re.compile(rb'\s*\{\s*"(ctr_data|features_info|model_info|oblivious_trees)"')
PATIENCE_SECONDS, BYTES_PER_SECOND = 30, 500_000
TRIAL = """
import json, sys, catboost
path, form, export = sys.argv[1:]
model = catboost.CatBoost().load_model(path, form)
if not model.get_text_feature_indices() + model.get_embedding_feature_indices():
    model.save_model(export, format="json")
    json.load(open(export, encoding="utf-8"))
"""


def is_catboost(model: Any) -> bool:
    return descends_from(model, "catboost", "CatBoost")


def file_format(path: Path) -> str | None:
    """Return CatBoost's name for the format of a model file, or None for any other path."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(256)
    return "cbm" if start.startswith(BINARY_START) else "json" if JSON_START.match(start) else None


def read_model(path: Path, form: str) -> Any:
    """Load the file into the class that its loss belongs to."""
    catboost = import_backend("catboost", f"Reading {path}")
    if form == "json":
        json.loads(path.read_bytes())  # CatBoost would take a file that is cut short for a model with fewer trees
    _try_in_another_process(path, form)
    loss = DeclaredLoss.of(catboost.CatBoost().load_model(str(path), form))
    return getattr(catboost, loss.estimator)().load_model(str(path), form)


def _try_in_another_process(path: Path, form: str) -> None:
    """Let a process that we can spare read the file first, since CatBoost can crash or hang on a damaged one."""
    patience = PATIENCE_SECONDS + path.stat().st_size / BYTES_PER_SECOND
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-P", "-c", TRIAL, str(path), form, str(Path(folder, "model.json"))]
        try:
            subprocess.run(command, check=True, capture_output=True, timeout=patience)
        except subprocess.SubprocessError as error:
            raise cpi.InvalidModelError(
                f"CatBoost cannot read {path}. It is damaged, or from a later CatBoost. Save the model again, or "
                "upgrade catboost."
            ) from error


def document_of(model: Any) -> dict[str, Any]:
    """Export a model. CatBoost shows its trees in no other public way."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json")
        return json.loads(path.read_bytes())
