"""From flags to the keywords of the library's calls."""

import dataclasses
from collections.abc import Container, Mapping, Sequence
from typing import Any

import pandas as pd

from cpi_engine.cli.inputs import Table
from cpi_engine.cli.options import ExplainFlags, MethodFlags, RowFlags, ScoringFlags
from cpi_engine.data import UNKNOWN, name_finder
from cpi_engine.errors import CPIError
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


def protected_in(given: Sequence[str] | None, table: Table) -> list[Any]:
    """Name each protected column, or give its values if another flag has taken it out of X."""
    return [name if name in table.X else table.frame[name] for name in columns_named(given, table.frame)]


def configured_method(name: str, flags: MethodFlags) -> Method:
    method = Noising() if name == Noising.name else choose_method(name)
    refuse_flags(name, vars(flags), but=vars(method))
    settings = {key: value for key, value in vars(flags).items() if value is not None}
    return dataclasses.replace(method, **settings)  # type: ignore[type-var]


def refuse_flags(method: str, flags: Mapping[str, Any], but: Container[str]) -> None:
    for key, value in flags.items():
        if value is not None and value is not False and key not in but:
            raise CPIError(f"--{key.replace('_', '-')} does not apply to --method {method}. Leave it out.")


def scoring_arguments(flags: ScoringFlags, table: Table) -> dict[str, Any]:
    return _row_arguments(flags, table) | {"scale": flags.scale, "n_repeats": flags.n_repeats}


def explain_arguments(rows: RowFlags, flags: ExplainFlags, table: Table) -> dict[str, Any]:
    columns = {
        name: table.column(getattr(flags, name), f"--{name}")
        for name in ("clusters", "order", "exposure", "offset", "by")
    }
    return _row_arguments(rows, table) | {
        name: value for name, value in (vars(flags) | columns).items() if value is not None
    }


def audit_arguments(scoring: ScoringFlags, flags: ExplainFlags, table: Table) -> dict[str, Any]:
    return scoring_arguments(scoring, table) | explain_arguments(scoring, flags, table)


def _row_arguments(flags: RowFlags, table: Table) -> dict[str, Any]:
    groups = dict(_group(given, table) for given in flags.group or [])
    if len(groups) < len(flags.group or []):
        raise CPIError("Two groups have the same name. List all of a group's columns at once, as --group NAME=A,B.")
    if groups and flags.auto_groups:
        raise CPIError("Pass --group or --auto-groups, and not both.")
    return {
        **({"rows": "held_out"} if flags.held_out else {}),
        "loss": flags.loss,
        "features": names_given(flags.features, table.frame) or None,
        "groups": "auto" if flags.auto_groups else groups,
        "sample_weight": table.column(flags.weight, "--weight"),
        "random_state": flags.random_state,
        "n_jobs": flags.n_jobs,
        "progress": flags.progress,
    }


def _names(given: str, frame: pd.DataFrame) -> list[str]:
    """A list with commas, unless the whole is a column's name."""
    return [given] if given in frame.columns else [name.strip() for name in given.split(",")]


def _group(given: str, table: Table) -> tuple[str, list[str]]:
    name, equals, members = given.partition("=")
    if not equals:
        raise CPIError(f"--group takes NAME=A,B, such as size=height,weight, not {given!r}.")
    return name, _names(members, table.frame)
