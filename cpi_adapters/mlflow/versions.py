"""The versions of the libraries that saved a model, beside those that are installed."""

import re
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

from cpi_adapters.mlflow.folder import Folder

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
