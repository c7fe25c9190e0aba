"""An unfitted CatBoost model with the settings of another."""

from typing import Any

import cpi_engine as cpi
from cpi_adapters.catboost.declared import stored_params
from cpi_adapters.catboost.features import column_names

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
    return type(model)(quiet) if type(model).__name__ == "CatBoost" else type(model)().set_params(**quiet)


def _as_fitted(model: Any, settings: dict[str, Any]) -> dict[str, Any]:
    if not stored_params(model) and not settings:
        raise cpi.UnsupportedModelError(
            "This CatBoost model does not store its settings, so copies of it cannot be fitted. Pass an estimator "
            'with those settings, or rows that the model never saw with rows="held_out" (--held-out).'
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
