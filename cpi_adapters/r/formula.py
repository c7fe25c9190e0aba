"""From the user's raw columns to those that a formula made of them: dummies, contrasts, arithmetic and products.

A formula is described alike in a saved file and in an export:

columns    the raw columns in the user's order, each with its levels if it has any
variables  by label, such as "soil" or "log(size)": its levels, if it is a factor
contrasts  by label: the name of R's function, or from an export the matrix of levels by columns
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

import cpi_engine as cpi
from cpi_adapters.r.expressions import Expression, parse, plain_column
from cpi_adapters.r.jsonlite import factor_levels, numbers

POLYNOMIAL_NAMES = {1: ".L", 2: ".Q", 3: ".C"}
REPRODUCED_CONTRASTS = ("contr.treatment", "contr.poly")


class NotReproduced(Exception):
    """Names what only R can compute."""


@dataclass(frozen=True)
class Part:
    """A factor in a product: a raw column, or arithmetic on columns, or a number for each level of a column."""

    source: str | Expression
    by_level: tuple[float, ...] | None = None
    is_approximate: bool = False

    @property
    def columns(self) -> list[str]:
        return [self.source] if isinstance(self.source, str) else self.source.columns

    def evaluate(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        values = columns[self.source] if isinstance(self.source, str) else self.source.evaluate(columns)
        if self.by_level is None:
            return values
        return np.append(self.by_level, np.nan)[np.nan_to_num(values, nan=-1).astype(np.intp)]


@dataclass(frozen=True)
class ModelMatrix:
    """Each of the forest's features is the product of its parts."""

    inputs: tuple[cpi.Feature, ...]
    features: tuple[cpi.Feature, ...]
    products: tuple[tuple[Part, ...], ...]

    def __call__(self, X: Any) -> pd.DataFrame:
        table = pd.DataFrame(X)
        raw = {str(each.name): each.encode(table.iloc[:, at]) for at, each in enumerate(self.inputs)}
        made = {}
        for feature, parts in zip(self.features, self.products, strict=True):
            values = np.prod([part.evaluate(raw) for part in parts], axis=0)
            if feature.categories is not None:
                values = pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), feature.categories)
            made[feature.name] = values
        return pd.DataFrame(made)

    def attached_to(self, forest: cpi.Forest) -> cpi.Forest:
        return forest.replace(transform=cpi.Transform(inputs=self.inputs, function=self))


def levels_by_name(formula: Mapping[str, Any]) -> dict[str, tuple[Any, ...]]:
    both = {**formula["columns"], **formula["variables"]}
    return {name.strip("`"): levels for name, given in both.items() if (levels := factor_levels(given))}


def by_raw_columns(forest: cpi.Forest, formula: Mapping[str, Any]) -> cpi.Forest:
    """The forest that takes the user's columns, in the user's order."""
    names, columns = forest.feature_names, list(formula["columns"])
    if set(names) <= set(columns):
        return _reordered(forest, sorted(names, key=columns.index))
    own = dict(zip(names, forest.features, strict=True))
    levels = {name: each.categories for name, each in own.items() if each.categories} | _column_levels(formula)
    known: dict[str, set[Part]] = {}
    for name, part in _parts(formula, own, levels):
        known.setdefault(name, set()).add(part)
    products = tuple(_product(name, known) for name in names)
    used = dict.fromkeys(column for parts in products for part in parts for column in part.columns)
    inputs = tuple(
        cpi.Feature(name=name, categories=levels.get(name), time_unit=own[name].time_unit if name in own else None)
        for name in dict.fromkeys([*columns, *used])
        if name in used
    )
    return ModelMatrix(inputs, forest.features, products).attached_to(forest)


def _reordered(forest: cpi.Forest, names: list[str]) -> cpi.Forest:
    if names == forest.feature_names:
        return forest
    order = np.array([forest.feature_names.index(name) for name in names])
    position = np.argsort(order)
    trees = [tree.replace(feature=position[tree.feature]) for tree in forest.trees]
    return forest.replace(features=[forest.features[at] for at in order], trees=trees)


def _column_levels(formula: Mapping[str, Any]) -> dict[str, tuple[Any, ...]]:
    """A variable's own levels count, since a formula drops those that are unused."""
    by_variable = {plain_column(label): given for label, given in formula["variables"].items() if factor_levels(given)}
    both = {**formula["columns"], **by_variable}
    return {name: levels for name, given in both.items() if name and (levels := factor_levels(given))}


def _parts(
    formula: Mapping[str, Any], features: Mapping[str, cpi.Feature], column_levels: Mapping[str, tuple[Any, ...]]
) -> Iterator[tuple[str, Part]]:
    """Whatever the formula can have made of each variable, under the name that R gives it."""
    for label in formula["variables"]:
        column = label if label in formula["columns"] else plain_column(label)
        source = column or parse(label)
        if source is None or (column is None and set(Part(source).columns) & set(column_levels)):
            raise NotReproduced(f"the term {label}")
        levels = column_levels.get(column or "", ())
        if column and column != label.strip("`") and not levels:
            raise NotReproduced(f"the term {label}")
        for name in {label, label.strip("`"), f"`{label}`"}:
            own = features[name].categories if name in features else None
            if own is None:
                yield name, Part(source)
            elif set(levels) == set(own):
                yield name, Part(source, tuple(map(own.index, levels)))
            contrast = formula["contrasts"].get(label.strip("`"), "contr.treatment")
            yield from ((name + ending, part) for ending, part in _codings(source, levels, contrast))


def _codings(source: str | Expression, levels: tuple[Any, ...], contrast: Any) -> Iterator[tuple[str, Part]]:
    if isinstance(contrast, dict):
        for ending, values in contrast.items():
            yield ending, Part(source, tuple(numbers(values)))
    elif contrast not in REPRODUCED_CONTRASTS:
        raise NotReproduced(f"the contrasts of {source}")
    elif not levels:
        yield from (("TRUE", Part(source)), ("FALSE", Part(source, (1, 0))))
    elif contrast == "contr.poly":
        for degree, values in enumerate(_orthogonal_polynomials(len(levels)), 1):
            yield POLYNOMIAL_NAMES.get(degree, f"^{degree}"), Part(source, tuple(values), is_approximate=True)
    for level in levels:
        if not isinstance(contrast, dict) or str(level) not in contrast:
            yield str(level), Part(source, tuple(float(each == level) for each in levels))


def _orthogonal_polynomials(n_levels: int) -> np.ndarray:
    """Degrees from 1 by levels. Each has length 1, and rises at the last level."""
    basis, triangle = np.linalg.qr(np.vander(np.linspace(-1, 1, n_levels), increasing=True))
    return (basis * np.sign(np.diag(triangle))).T[1:]


def _product(name: str, known: Mapping[str, set[Part]]) -> tuple[Part, ...]:
    readings = list(_readings(name, known))
    if len(readings) != 1 or (len(readings[0]) > 1 and any(part.is_approximate for part in readings[0])):
        raise NotReproduced(f"the column {name}")
    return readings[0]


def _readings(name: str, known: Mapping[str, set[Part]]) -> Iterator[tuple[Part, ...]]:
    """A colon joins the parts of a product, but may also stand in a level."""
    yield from ((part,) for part in known.get(name, ()))
    for at in (at for at, letter in enumerate(name) if letter == ":"):
        for part in known.get(name[:at], ()):
            yield from ((part, *rest) for rest in _readings(name[at + 1 :], known))


def with_part(matrix: ModelMatrix, feature: int, by_level: np.ndarray) -> ModelMatrix:
    products = list(matrix.products)
    products[feature] = (replace(products[feature][0], by_level=tuple(by_level)),)
    return replace(matrix, products=tuple(products))
