"""What the model around a forest adds to it: the raw columns, the name of the target, and a quantile."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import cpi_engine as cpi
from cpi_adapters.r.expressions import plain_column
from cpi_adapters.r.formula import NotReproduced, by_raw_columns
from cpi_adapters.r.quantiles import exported_quantile

CARETS_TARGET = ".outcome"
OUT_OF_CARET = (
    "This forest was taken out of caret's model. If that had a formula, a factor's dummies are scored apart, and "
    "condition on each other. Save or export the whole result of train()."
)


def as_the_user_fitted_it(
    forest: cpi.Forest, formula: Mapping[str, Any] | None, response: str | None, is_carets: bool = False
) -> cpi.Forest:
    """`response` is the left side of the formula, if known."""
    target, notes = forest.targets[0], list(forest.notes)
    if formula is None and (is_carets or target.name == CARETS_TARGET):
        notes.append(OUT_OF_CARET)
    if response and target.times is None:
        target = replace(target, name=plain_column(response) or response)
        if "(" in response and not plain_column(response):
            notes.append(f"The model predicts {response}, so y must be that, and not the raw column.")
    elif formula and target.name == CARETS_TARGET:
        target = replace(target, name=None)
    forest = forest.replace(targets=[target], notes=notes)
    return by_raw_columns(forest, formula) if formula else forest


def as_exported(forest: cpi.Forest, export: Mapping[str, Any]) -> cpi.Forest:
    if quantile := exported_quantile(export):
        forest = quantile.noted_in(forest)
    try:
        return as_the_user_fitted_it(forest, export.get("cpi_formula"), None, export.get("cpi_from_caret", False))
    except NotReproduced as error:
        raise cpi.UnsupportedModelError(
            f"The model's formula makes {error}, which only R can compute. Export it with raw = FALSE, to score the "
            "columns that the forest sees."
        ) from error
