"""The columns of a CatBoost model, and the hashes of the labels that it knows."""

import json
from typing import Any

import cpi_engine as cpi
from cpi_adapters.catboost.source import document_of

# A table of target statistics for one column is keyed by the label's hash times the square of this, modulo 2**64.
KEY_FACTOR = 0x4906BA494954CB65
EMPTY_KEY = 2**64 - 1


def column_names(model: Any) -> list[str | None]:
    names = model.feature_names_ or []
    is_unnamed = all(name in ("", str(index)) for index, name in enumerate(names))
    return [None if is_unnamed else name for name in names]


def has_only_plain_columns(model: Any) -> bool:
    return not (model.get_text_feature_indices() or model.get_embedding_feature_indices())


def recorded_features(model: Any) -> list[cpi.Feature]:
    if not model.is_fitted():
        return []
    categorical = model.get_cat_feature_indices()
    if categorical and has_only_plain_columns(model):
        return read_features(model, document_of(model))
    return [
        cpi.Feature(name=name, label_hashes=() if at in categorical else None)
        for at, name in enumerate(column_names(model))
    ]


def read_features(model: Any, document: dict[str, Any]) -> list[cpi.Feature]:
    in_tables = _hashes_in_tables(document.get("ctr_data", {}))
    hashes = {
        column["flat_feature_index"]: [value % 2**32 for value in column.get("values", ())]
        or in_tables.get(column["feature_index"], [])
        for column in document["features_info"].get("categorical_features", ())
    }
    return [
        cpi.Feature(name=name, label_hashes=tuple(hashes[at]), refuses_missing=True)
        if at in hashes
        else cpi.Feature(name=name)
        for at, name in enumerate(column_names(model))
    ]


def _hashes_in_tables(tables: dict[str, Any]) -> dict[int, list[int]]:
    """Return the hashes by the column's position among the categorical ones."""
    undo = pow(KEY_FACTOR, -2, 2**64)
    found = {}
    for identifier, table in tables.items():
        first, *others = json.loads(identifier)["identifier"]
        if not others and first["combination_element"] == "cat_feature_value":
            keys = map(int, table["hash_map"][:: table["hash_stride"]])
            found[first["cat_feature_index"]] = [key * undo % 2**32 for key in keys if key != EMPTY_KEY]
    return found
