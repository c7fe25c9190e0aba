"""From the user's raw columns to those that a formula made of them: dummies, contrasts, arithmetic and products.

A formula is described alike in a saved file and in an export:

columns    the raw columns in the user's order, each with its levels if it has any
variables  by label, such as "soil" or "log(size)": its levels, if it is a factor
contrasts  by label: the name of R's function, or from an export the matrix of levels by columns
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import cpi_engine as cpi
from cpi_adapters.r.expressions import CONSTANTS, ByLevel, Expression, parse, plain_column
from cpi_adapters.r.jsonlite import factor_levels, numbers

POLYNOMIAL_NAMES = {1: ".L", 2: ".Q", 3: ".C"}
REPRODUCED_CONTRASTS = ("contr.treatment", "contr.poly")
TRUTH = {"FALSE": 0, "TRUE": 1}

Levels = Mapping[str, tuple[Any, ...]]
Meaning = Callable[[str], Expression | float | str]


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
        return values if self.by_level is None else ByLevel(self.by_level)(values)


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
    levels = _column_levels(formula, own)
    number = partial(_number, formula=formula, levels=levels, factors=_raw_factors(formula, own))
    known: dict[str, set[Part]] = {}
    for name, part in _parts(formula, own, levels, number):
        known.setdefault(name, set()).add(part)
    products = tuple(_product(name, partial(_named, known=known, number=number)) for name in names)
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


def _raw_factors(formula: Mapping[str, Any], features: Mapping[str, cpi.Feature]) -> set[str]:
    """Return the names of what has labels without the formula's help. A made factor is there as factor(dose)."""
    return {*levels_by_name(formula), *(name.strip("`") for name, each in features.items() if each.categories)}


def _column_levels(formula: Mapping[str, Any], features: Mapping[str, cpi.Feature]) -> dict[str, tuple[Any, ...]]:
    """A variable's own levels count, since a formula drops those that are unused."""
    by_variable = {plain_column(label): given for label, given in formula["variables"].items() if factor_levels(given)}
    by_feature = {
        plain_column(name.strip("`")) or name: each.categories for name, each in features.items() if each.categories
    }
    sources = (by_feature, formula["columns"], by_variable)
    return {
        name: levels for each in sources for name, given in each.items() if name and (levels := factor_levels(given))
    }


def _number(
    name: str, formula: Mapping[str, Any], levels: Levels, factors: Collection[str]
) -> Expression | float | str:
    """Return what a name stands for in arithmetic. Where the formula also makes a factor of it, its labels say that."""
    if name in factors:
        raise NotReproduced(f"a number of the factor {name}")
    if name not in levels:
        return name if name in formula["columns"] else CONSTANTS.get(name, name)
    try:
        return Expression(ByLevel(tuple(map(_number_of_label, levels[name]))), (name,))
    except ValueError as error:
        raise NotReproduced(f"both a number and a factor of {name}") from error


def _parts(
    formula: Mapping[str, Any], features: Mapping[str, cpi.Feature], column_levels: Levels, number: Meaning
) -> Iterator[tuple[str, Part]]:
    """Yield whatever the formula can have made of each variable, under the name that R gives it."""
    factors = _raw_factors(formula, features)
    for label in formula["variables"]:
        column = label if label in formula["columns"] else plain_column(label)
        is_factor = column is not None and (column in factors or column != label.strip("`"))
        levels = column_levels.get(column or "", ()) if is_factor else ()
        source = parse(label, number) if column is None else column if is_factor else number(column)
        if not isinstance(source, str | Expression):
            raise NotReproduced(f"the term {label}")
        if is_factor and not levels:
            yield from _dummies_of_number(label, source, features)
            continue
        for name in {label, label.strip("`"), f"`{label}`"}:
            own = features[name].categories if name in features else None
            if own is None:
                yield name, Part(source)
            elif set(levels) == set(own):
                yield name, Part(source, tuple(map(own.index, levels)))
            contrast = formula["contrasts"].get(label.strip("`"), "contr.treatment")
            yield from ((name + ending, part) for ending, part in _codings(source, levels, contrast))


def _dummies_of_number(label: str, source: str | Expression, names: Iterable[str]) -> Iterator[tuple[str, Part]]:
    """A workflow keeps no levels of a factor that its formula made. The name of each dummy ends with its level."""
    for name in (piece for each in names for piece in each.split(":") if piece.startswith(label)):
        with suppress(ValueError):
            yield name, Part(Expression(_has_level, (source, _number_of_label(name.removeprefix(label)))))


def _has_level(values: np.ndarray, level: float) -> np.ndarray:
    """R's labels keep 15 digits."""
    return np.where(np.isnan(values), np.nan, np.isclose(values, level, rtol=1e-14, atol=0))


def _number_of_label(label: str) -> float:
    return float(TRUTH.get(label, label))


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


def _named(name: str, known: Mapping[str, set[Part]], number: Meaning) -> set[Part]:
    """Return the parts of this name. Arithmetic is also found by its meaning, since R spells constants in many ways."""
    if name in known:
        return known[name]
    with suppress(NotReproduced):
        if expression := parse(name.strip("`"), number):
            return {Part(expression)} & set().union(*known.values())
    return set()


def _product(name: str, named: Callable[[str], set[Part]]) -> tuple[Part, ...]:
    readings = list(_readings(name, named))
    if len(readings) != 1 or (len(readings[0]) > 1 and any(part.is_approximate for part in readings[0])):
        raise NotReproduced(f"the column {name}")
    return readings[0]


def _readings(name: str, named: Callable[[str], set[Part]]) -> Iterator[tuple[Part, ...]]:
    """A colon joins the parts of a product, but may also stand in a level."""
    yield from ((part,) for part in named(name))
    for at in (at for at, letter in enumerate(name) if letter == ":"):
        for part in named(name[:at]):
            yield from ((part, *rest) for rest in _readings(name[at + 1 :], named))


def with_part(matrix: ModelMatrix, feature: int, by_level: np.ndarray) -> ModelMatrix:
    products = list(matrix.products)
    products[feature] = (replace(products[feature][0], by_level=tuple(by_level)),)
    return replace(matrix, products=tuple(products))
