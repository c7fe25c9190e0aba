"""An unfitted CatBoost model with the settings of another."""

from typing import Any

import cpi_engine as cpi
from cpi_adapters.catboost.declared import DeclaredLoss, stored_params
from cpi_adapters.catboost.features import column_names
from cpi_adapters.lineage import import_backend

ON_ROUNDS = ("iterations", "n_estimators", "num_boost_round", "num_trees", "use_best_model")
ON_OUTPUT = (
    "verbose", "verbose_eval", "silent", "logging_level", "metric_period", "allow_writing_files", "train_dir",
    "save_snapshot", "snapshot_file", "output_borders",
)  # fmt: skip


def unfitted_like(model: Any) -> Any:
    """Make a copy that prints nothing and writes no files. That of a fitted model also has what `fit` was given."""
    settings = {name: value for name, value in model.get_params().items() if name not in ON_OUTPUT}
    if model.is_fitted():
        settings = _as_fitted(model, settings)
    quiet = {**settings, "logging_level": "Silent", "allow_writing_files": False}
    if type(model).__name__ != "CatBoost":
        return type(model)().set_params(**quiet)
    catboost = import_backend("catboost", "Copying a CatBoost model")
    # The base class is no estimator in scikit-learn's manner.
    return getattr(catboost, DeclaredLoss.of(model).estimator)().set_params(**quiet)


def _as_fitted(model: Any, settings: dict[str, Any]) -> dict[str, Any]:
    if model.tree_count_ > stored_params(model).get("boosting_options", {}).get("iterations", 0):
        raise cpi.UnsupportedModelError(
            "This CatBoost model does not store the settings of all its trees, as a sum of models does not, or one "
            "that was trained on from another."
        )
    names = column_names(model)
    kinds = {
        "cat_features": model.get_cat_feature_indices(),
        "text_features": model.get_text_feature_indices(),
        "embedding_features": model.get_embedding_feature_indices(),
    }
    settings = {
        kind: [names[at] or at for at in positions] for kind, positions in kinds.items() if positions
    } | settings
    if model.get_best_iteration() is None and not settings.get("use_best_model"):
        return settings
    # It stopped early. Unless the learning rate is given, it would follow from the new number of rounds.
    rate = {} if "eta" in settings else {"learning_rate": model.learning_rate_}
    kept = {name: value for name, value in settings.items() if name not in ON_ROUNDS}
    return kept | rate | {"iterations": model.tree_count_}
