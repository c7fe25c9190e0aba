"""The flags that several commands share, in groups."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Container
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand, TyperGroup

from cpi_engine.cli.outputs import Format

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A saved model or a forest file.", show_default=False)]
DataFile = Annotated[Path, Argument(metavar="DATA", help="A CSV, Parquet or Excel table.", show_default=False)]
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
OutputFormat = Annotated[Format, Option("--format", case_sensitive=False, help="How to write the result.")]
OutputFile = Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write here, not to stdout.")]
PlotFile = Annotated[Path | None, Option(metavar="FILE", help="Also draw the result, as PNG, SVG or PDF.")]
Protected = Annotated[
    list[str] | None, Option(metavar="A,B", help="Protected columns, such as sex; may be repeated.", show_default=False)
]

CLUSTERS_HELP = "Labels rows that belong together, as a patient's or a query's do."
ORDER_HELP = "Each row's time, if near rows resemble each other."


def _flag(panel: str) -> Callable[..., Any]:
    return lambda text, *names, **more: Option(*names, help=text, rich_help_panel=panel, show_default=False, **more)


_data, _model, _method, _scoring = map(_flag, ("Data", "Model", "Method", "Scoring"))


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
        _data("The column of y; repeat it for several. Default: the name in the model.", metavar="COLUMN"),
    ] = None
    time: Annotated[str | None, _data("For survival: the times. Default: the name in the model.", metavar="COLUMN")] = (
        None
    )
    event: Annotated[str | None, _data("For survival: 1 for an event, 0 for censoring.", metavar="COLUMN")] = None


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
class RowFlags:
    """What every scoring command takes."""

    held_out: Annotated[bool, _scoring("The rows are ones that the model never saw.", "--held-out")] = False
    loss: Annotated[
        str | None,
        _scoring(
            "squared_error or absolute_error; error_rate, brier, log_loss or auc. For a whole model also "
            "poisson, gamma, tweedie:POWER, pinball:LEVELS, concordance, ndcg, and scikit-learn's scorers, such as f1.",
            metavar="NAME",
        ),
    ] = None
    features: Annotated[
        list[str] | None,
        _scoring("Compute only these; may be repeated.", "--features", "--feature", metavar="A,B"),
    ] = None
    group: Annotated[list[str] | None, _scoring("Columns that move as one; may be repeated.", metavar="NAME=A,B")] = (
        None
    )
    auto_groups: Annotated[bool, _scoring("Group the columns that stand in for each other.", "--auto-groups")] = False
    weight: Annotated[str | None, _scoring("Weights each row's loss.", metavar="COLUMN")] = None
    random_state: Annotated[int | None, _scoring("Fixes what is drawn.", "--random-state", "--seed")] = None
    n_jobs: Annotated[int | None, _scoring("Threads; -1 for all cores. Default: 1.", "--n-jobs", "--jobs")] = None
    progress: Annotated[bool | None, _scoring("A bar on stderr. Default: for long work in a terminal.")] = None


@dataclass(frozen=True)
class ScoringFlags(RowFlags):
    scale: Annotated[bool, _scoring("Divide by the loss of the best constant.", "--scale")] = False
    n_repeats: Annotated[
        int | None,
        _scoring("Draw this many permutations. Default: the exact mean of all.", "--n-repeats", "--repeats"),
    ] = None


@dataclass(frozen=True)
class ExplainFlags:
    cv: Annotated[
        int | None, _scoring("Fit copies of the model in K folds, and score each on the rest.", metavar="K")
    ] = None
    clusters: Annotated[str | None, _scoring(CLUSTERS_HELP, metavar="COLUMN")] = None
    order: Annotated[str | None, _scoring(ORDER_HELP, metavar="COLUMN")] = None
    exposure: Annotated[str | None, _scoring("The expected y is the model's rate times this.", metavar="COLUMN")] = None
    offset: Annotated[str | None, _scoring("Added to the model's raw score, as base_margin is.", metavar="COLUMN")] = (
        None
    )
    cutoff: Annotated[
        float | None, _scoring("Decide for the last class above this. Default: the model's own decisions.", metavar="P")
    ] = None
    by: Annotated[str | None, _scoring("Also give the importance in each of its segments.", metavar="COLUMN")] = None
    interactions: Annotated[int | None, _scoring("Also find this many pairs that interact most.", metavar="N")] = None
    alpha: Annotated[float | None, _scoring("The level of the verdicts. Default: 0.05.")] = None
    n_donors: Annotated[int | None, _scoring("How many other values each row is given. Default: 16 or 6.")] = None

    @property
    def other_columns(self) -> list[str | None]:
        """List the columns that are no features, but for the clusters, which are read as text."""
        return [self.order, self.exposure, self.offset, self.by]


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


def with_flag_groups(command: Callable[..., None], without: Container[str] = ()) -> Callable[..., None]:
    """Let typer see the fields of each dataclass parameter as flags of the command, but for those `without`."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in parameters.items() if dataclasses.is_dataclass(each.annotation)
    }
    flat = [each for name, each in parameters.items() if name not in groups]
    flat += [field for group in groups.values() for field in inspect.signature(group).parameters.values()]
    flat = [each for each in flat if each.name not in without]

    @functools.wraps(command)
    def run(**flags: Any) -> None:
        for name, group in groups.items():
            fields = inspect.signature(group).parameters
            flags[name] = group(**{field: flags.pop(field) for field in fields if field not in without})
        command(**flags)

    signature = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])
    vars(run)["__signature__"] = signature
    run.__annotations__ = {each.name: each.annotation for each in flat}
    return run
