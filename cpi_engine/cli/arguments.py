"""From flags to the keywords of the library's calls."""

import dataclasses
from collections.abc import Container, Mapping, Sequence
from typing import Any

import pandas as pd

from cpi_engine.cli.inputs import Table
from cpi_engine.cli.options import KeywordFlags, MethodFlags
from cpi_engine.data import UNKNOWN, name_finder
from cpi_engine.errors import CPIError
from cpi_engine.keywords import Groups
from cpi_engine.sampling import Method, Noising, choose_method
from cpi_engine.text import unknown_choice


def names_given(given: Sequence[str] | None, frame: pd.DataFrame) -> list[str]:
    """Join the names of a flag that may be repeated."""
    return [name for each in given or () for name in _names(each, frame)]


def columns_named(given: Sequence[str] | None, frame: pd.DataFrame) -> list[str]:
    names, find = names_given(given, frame), name_finder(list(frame.columns))
    if unknown := [name for name in names if find(name) == UNKNOWN]:
        raise unknown_choice("column", unknown[0], frame.columns)
    return [frame.columns[find(name)] for name in names]


def rows_named(given: str | None, table: Table) -> pd.DataFrame:
    """Return the rows of X with these numbers, or all. They count from 1, as in messages, and are labelled so."""
    X = table.X.set_axis(pd.RangeIndex(1, len(table.X) + 1, name="row"))
    if given is None:
        return X
    numbers = [number.strip() for number in given.split(",")]
    if not all(number.isdecimal() and int(number) in X.index for number in numbers):
        raise CPIError(f"--rows takes numbers from 1 to {len(X)}, such as 1,5, not {given!r}.")
    return X.loc[list(dict.fromkeys(map(int, numbers)))]


def protected_in(given: Sequence[str] | None, table: Table) -> list[Any]:
    """Name each protected column, or give its values if another flag has taken it out of X."""
    return [name if name in table.X else table.frame[name] for name in columns_named(given, table.frame)]


def references_given(given: Sequence[str] | None) -> dict[str, str]:
    parts = [each.partition("=") for each in given or ()]
    if not all(equals for _, equals, _ in parts):
        raise CPIError("--reference takes COLUMN=LEVEL, such as sex=male.")
    return {column: level for column, _, level in parts}


def configured_method(name: str, flags: MethodFlags) -> Method:
    method = Noising() if name == Noising.name else choose_method(name)
    refuse_flags(name, vars(flags), but=vars(method))
    settings = {key: value for key, value in vars(flags).items() if value is not None}
    return dataclasses.replace(method, **settings)  # type: ignore[type-var]


def refuse_flags(method: str, flags: Mapping[str, Any], but: Container[str]) -> None:
    for key, value in flags.items():
        if value is not None and value is not False and key not in but:
            raise CPIError(f"--{key.replace('_', '-')} does not apply to --method {method}. Leave it out.")


def keywords_given(flags: KeywordFlags, table: Table) -> dict[str, Any]:
    """Most flags are their keyword's value. The others name columns, or are spelt in their own way."""
    keywords = dict(flags.given)
    for keyword, (flag, name) in flags.columns.items():
        del keywords[flag]
        keywords[keyword] = table.column(name, f"--{flag}")
    if "by" in keywords and keywords["by"].name in table.X:
        keywords["by"] = keywords["by"].name
    if keywords.pop("held_out", False):
        keywords["rows"] = "held_out"
    if "features" in keywords:
        keywords["features"] = names_given(keywords["features"], table.frame) or None
    if groups := _groups(keywords.pop("group", []), keywords.pop("auto_groups", False), table):
        keywords["groups"] = groups
    return keywords


def _groups(given: Sequence[str], are_automatic: bool, table: Table) -> Groups:
    groups = dict(_group(each, table) for each in given)
    if len(groups) < len(given):
        raise CPIError("Two groups have the same name. List all of a group's columns at once, as --group NAME=A,B.")
    if groups and are_automatic:
        raise CPIError("Pass --group or --auto-groups, and not both.")
    return "auto" if are_automatic else groups


def _names(given: str, frame: pd.DataFrame) -> list[str]:
    """A list with commas, unless the whole is a column's name."""
    return [given] if given in frame.columns else [name.strip() for name in given.split(",")]


def _group(given: str, table: Table) -> tuple[str, list[str]]:
    name, equals, members = given.partition("=")
    if not equals:
        raise CPIError(f"--group takes NAME=A,B, such as size=height,weight, not {given!r}.")
    return name, _names(members, table.frame)
