"""The flags that several commands share, in groups."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from typer import Argument, Option
from typer.core import TyperCommand, TyperGroup

from cpi_engine.keywords import BY_ROW, KEYWORDS, keywords_of

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A saved model or a forest file.", show_default=False)]
DataFile = Annotated[Path, Argument(metavar="DATA", help="A CSV, Parquet or Excel table.", show_default=False)]
ModelFiles = Annotated[
    list[str], Argument(metavar="MODEL...", help="Saved models, each as PATH or NAME=PATH.", show_default=False)
]
SharedData = Annotated[
    Path, Option("--data", metavar="DATA", help="A table with the columns of all the models.", show_default=False)
]
METHODS_HELP = "grid (published), matched (holds for deep trees and many rows), party, marginal or noising."
MethodName = Annotated[str, Option(metavar="NAME", help=METHODS_HELP, rich_help_panel="Method")]
OptionalMethodName = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help=f"{METHODS_HELP} Also mdi, minimal_depth, ipm or split_count. Default: the grid where it works, and "
        "otherwise matched.",
        rich_help_panel="Method",
    ),
]
PerRow = Annotated[bool, Option("--per-row", help="Keep each row's contribution, for --format json.")]
Protected = Annotated[
    list[str] | None, Option(metavar="A,B", help="Protected columns, such as sex; may be repeated.", show_default=False)
]

Favourable = Annotated[str | None, Option(metavar="CLASS", help="The class that people want.", show_default=False)]
Reference = Annotated[
    list[str] | None,
    Option(metavar="COLUMN=LEVEL", help="The level that ratios are to; may be repeated.", show_default=False),
]


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def _flag(panel: str) -> Callable[..., Any]:
    return lambda text, *names, **more: Option(*names, help=text, rich_help_panel=panel, show_default=False, **more)


# --help lists what most users need first. Flags without a panel lead.
PANELS = ("Outcome", "Scoring", "Model", "Table files", "Method")
_outcome, _scoring, _model, _data, _method = map(_flag, PANELS)


@dataclass(frozen=True)
class FileFlags:
    separator: Annotated[
        str | None, _data("Between the cells. Default: found from the header.", "--separator", "--sep")
    ] = None
    decimal: Annotated[str | None, _data("The decimal mark. Default: found from the numbers.")] = None
    encoding: Annotated[str, _data("Such as cp1252 or utf-16. Default: UTF-8.")] = "utf-8-sig"
    sheet: Annotated[str | None, _data("Of a workbook. Default: the one with the model's columns.")] = None


@dataclass(frozen=True)
class DataFlags(FileFlags):
    target: Annotated[
        list[str] | None,
        _outcome("The column of y; repeat it for several. Default: the name in the model.", metavar="COLUMN"),
    ] = None
    time: Annotated[
        str | None, _outcome("For survival: the times. Default: the name in the model.", metavar="COLUMN")
    ] = None
    event: Annotated[str | None, _outcome("For survival: 1 for an event, 0 for censoring.", metavar="COLUMN")] = None


@dataclass(frozen=True)
class ModelFlags:
    trust: Annotated[bool, _model("Allow a pickle or joblib file, which can run any code.", "--trust")] = False
    adapter: Annotated[str | None, _model("Which adapter reads the model; see cpi adapters.", metavar="NAME")] = None
    option: Annotated[
        list[str] | None,
        _model("For the adapter, of all models or of one; may be repeated.", metavar="[MODEL:]KEY=VALUE"),
    ] = None
    fit_weight: Annotated[str | None, _model("The row weights that it was fitted with.", metavar="COLUMN")] = None
    in_bag: Annotated[Path | None, _model("A .npy file of trees by rows: draws or a mask.", metavar="FILE")] = None


@dataclass(frozen=True)
class MethodFlags:
    threshold: Annotated[
        float | None, _method("Condition on a feature if 1 - p exceeds this. Default: 0.95; for party 0.2.")
    ] = None
    select_on: Annotated[str | None, _method("Test on in_bag rows (default), or on oob rows as permimp does.")] = None
    max_depth: Annotated[int | None, _method("Only splits above this depth make the grid.")] = None
    cell_size: Annotated[int | None, _method("For matched: about how many rows share a cell. Default: 8.")] = None
    rule: Annotated[str | None, _method("For noising: splitwise (default) or subtree.")] = None


@dataclass(frozen=True)
class OutputFlags:
    form: Annotated[
        Format | None,
        Option("--format", case_sensitive=False, help="Default: by the ending of --output, and otherwise table."),
    ] = None
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write here, not to stdout.")] = None
    plot: Annotated[Path | None, Option(metavar="FILE", help="Also draw the result, as PNG, SVG or PDF.")] = None


def _keyword_flags(keywords: Iterable[str]) -> Iterator[inspect.Parameter]:
    for keyword in keywords:
        for flag in KEYWORDS[keyword].metadata["flags"]:
            name = flag.name or keyword
            spelt = name.replace("_", "-")
            spellings = [f"--{spelt}/--no-{spelt}" if flag.type == bool | None else f"--{spelt}", flag.alias]
            panel = _method if KEYWORDS[keyword].metadata["calls"] == {"importance"} else _scoring
            option = panel(flag.help, *filter(None, spellings), metavar=flag.metavar)
            annotation = Annotated[flag.type | None, option]  # type: ignore[name-defined]
            yield inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


class KeywordFlags:
    """Holds those flags of the library's keywords that were `given`."""

    __signature__ = inspect.Signature(list(_keyword_flags(KEYWORDS)))

    def __init__(self, **flags: Any) -> None:
        self.given = {name: value for name, value in flags.items() if value is not None}

    @property
    def columns(self) -> dict[str, tuple[str, str]]:
        """Return, by keyword, each flag that names a column, and that name."""
        flags = {keyword: flag.name for keyword in BY_ROW for flag in _keyword_flags([keyword])}
        return {keyword: (flag, self.given[flag]) for keyword, flag in flags.items() if flag in self.given}


def flags_of(*calls: str) -> list[str]:
    return [flag.name for flag in _keyword_flags(keywords_of(*calls))]


class _PlainFlags:
    """Shows no type beside a flag, since it takes no value."""

    def get_params(self, context: Any) -> list[Any]:
        parameters = super().get_params(context)  # type: ignore[misc]
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
        return parameters


class Command(_PlainFlags, TyperCommand):
    pass


class Commands(_PlainFlags, TyperGroup):
    pass


def _place_in_help(flag: inspect.Parameter) -> int:
    panel = get_args(flag.annotation)[1].rich_help_panel
    return PANELS.index(panel) if panel else -1


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let typer see the flags of each parameter that is a group. ``Annotated[group, names]`` takes only some."""
    flat: list[inspect.Parameter] = []
    groups: dict[str, tuple[Any, list[str]]] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        group, *some = get_args(hint) if get_origin(hint := parameter.annotation) is Annotated else [hint]
        if group is KeywordFlags or (isinstance(group, type) and dataclasses.is_dataclass(group)):
            flags = inspect.signature(group).parameters
            groups[name] = group, some[0] if some else list(flags)
            flat += [flags[flag] for flag in groups[name][1]]
        else:
            flat.append(parameter)

    flat.sort(key=_place_in_help)

    @functools.wraps(command)
    def run(**flags: Any) -> None:
        for name, (group, own) in groups.items():
            flags[name] = group(**{flag: flags.pop(flag) for flag in own})
        command(**flags)

    vars(run)["__signature__"] = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])
    run.__annotations__ = {each.name: each.annotation for each in flat}
    return run
