"""The forests in a saved R object: bare, in a list, or inside the models of caret, tidymodels and mlr3."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from cpi_adapters.r.advice import ENGINE, Preprocessing
from cpi_adapters.r.expressions import plain_column
from cpi_adapters.r.values import Kind, RValue, number_text

MAX_LIST_DEPTH = 4
NO_STEP = ("ignore", "remove")
SPEC_WITH_BAGS = "set_args(your_spec, keep.inbag = TRUE)"
TIGHT_OPERATORS = ("::", ":::", "$", "@", ":", "^", "/")
SPACED_OPERATORS = ("+", "-", "*", "~", "==", "!=", "<", ">", "<=", ">=", "&", "|")
# do.call() leaves whole functions and tables in a call.
TOO_LONG = "..."


@dataclass(frozen=True)
class SavedForest:
    """`fit` is ranger's or randomForest's own object. `refit` is R code that grows it again, with its bags.

    `arguments` were given to the fit, and `r_seed` to set.seed just before it. `rows` is the training data.
    `quantile` is the level of the quantile that the model gives in place of the forest's mean.
    """

    fit: RValue
    refit: str
    target: str | None = None
    formula: dict[str, Any] | None = None
    arguments: dict[str | None, RValue] = field(default_factory=dict)
    r_seed: float | None = None
    rows: RValue | None = None
    preprocessing: Preprocessing | None = None
    quantile: float | None = None


def forests_in(value: RValue, name: str = "", depth: int = MAX_LIST_DEPTH) -> Iterator[tuple[str, SavedForest]]:
    """Each under its names in the lists around it, joined by $."""
    unwrap = next((unwrap for kind, unwrap in UNWRAPPERS.items() if value.inherits(kind)), None)
    if unwrap and (found := unwrap(value)):
        yield name, found
    elif not unwrap and depth and value.kind in (Kind.LIST, Kind.PAIRLIST) and not value.inherits("data.frame"):
        for position, (key, part) in enumerate(value.parts(), 1):
            yield from forests_in(part, f"{name}${key or position}" if name else str(key or position), depth - 1)


def _bare(fit: RValue) -> SavedForest | None:
    if not (fit.inherits("ranger") or fit.inherits("randomForest")):
        return None
    call, terms = fit["call"], fit["terms"]
    # tidymodels leaves one-sided formulas in the call.
    formulas = [each.members() for each in call.members()[1:] if each.kind is Kind.CALL]
    response = next((each[1] for each in formulas if each[0].symbol == "~" and len(each) == 3), None)
    return SavedForest(
        fit,
        _with_bags("ranger::ranger" if fit.inherits("ranger") else "randomForest::randomForest", call),
        target=_response(terms) if terms else as_text(response) if response else None,
        formula=_formula(terms, xlevels=fit["forest"]["xlevels"]) if terms else None,
        arguments=dict(call.parts()),
    )


def _caret(model: RValue) -> SavedForest | None:
    if not (found := _bare(model["finalModel"])):
        return None
    methods = [name for name in model["preProcess"]["method"].attribute("names").texts() if name not in NO_STEP]
    steps = Preprocessing.of_caret(methods) if methods else _recipe(model["recipe"], in_caret=True)
    terms, rows, seeds = model["terms"], model["trainingData"], model["control"]["seeds"].members()
    return replace(
        found,
        refit=_with_bags("caret::train", model["call"]),
        target=_response(terms) if terms else _outcome_of_recipe(model["recipe"]),
        formula=_formula(terms, model["ptype"] or rows, model["xlevels"], model["contrasts"]),
        arguments=found.arguments | dict(model["dots"].parts()),
        r_seed=seeds[-1].number() if seeds else None,
        rows=rows or None,
        quantile=0.5 if found.fit.inherits("quantregForest") else None,
        preprocessing=steps,
    )


def _parsnip(model: RValue) -> SavedForest | None:
    if not (found := _bare(model["fit"])):
        return None
    terms = model["preproc"]["terms"]
    return replace(
        found,
        refit=f"fit({SPEC_WITH_BAGS}, {as_text(terms) if terms else 'your_formula'}, your_data)",
        target=_response(terms) if terms else found.target,
        formula=_formula(terms, xlevels=model["preproc"]["xlevels"]) if terms else found.formula,
        arguments={name: _unquoted(value) for name, value in found.arguments.items()},
    )


def _workflow(model: RValue) -> SavedForest | None:
    if not (found := _parsnip(model["fit"]["fit"])):
        return None
    mold = model["pre"]["mold"]
    blueprint = mold["blueprint"]
    steps = _recipe(blueprint["recipe"], in_caret=False)
    if model["post"]["actions"].members():
        steps = Preprocessing("the workflow's postprocessing", ENGINE, "your_data, y = your_y")
    terms, columns = blueprint["terms"]["predictors"], blueprint["ptypes"]["predictors"]
    return replace(
        found,
        refit=f"fit(update_model(your_workflow, {SPEC_WITH_BAGS}), your_data)",
        target=next(iter(mold["outcomes"].attribute("names").texts()), None),
        formula=found.formula or _formula(terms, columns, blueprint["levels"]),
        preprocessing=steps,
    )


def _mlr3(learner: RValue) -> SavedForest | None:
    state = learner["state"]
    if learner.inherits("AutoTuner"):
        return _mlr3(state["model"]["learner"])
    if not (found := _bare(state["model"]) or _bare(state["model"]["model"])):
        return None
    columns = state["data_prototype"]
    return replace(
        found,
        refit="your_learner$param_set$set_values(keep.inbag = TRUE); your_learner$train(your_task)",
        formula=found.formula or _formula(state["terms"], columns),
        arguments=found.arguments | dict(state["param_vals"].parts()),
        quantile=_mlr3_quantile(learner[".__enclos_env__"]["private"]),
    )


def _mlr3_quantile(settings: RValue) -> float | None:
    """Return NaN for a learner that predicts quantiles, but has not been told which of them is its response."""
    if settings[".predict_type"].texts() != ["quantiles"]:
        return None
    level = settings[".quantile_response"].number()
    return np.nan if level is None else level


UNWRAPPERS = {
    "ranger": _bare,
    "randomForest": _bare,
    "train": _caret,
    "model_fit": _parsnip,
    "workflow": _workflow,
    "Learner": _mlr3,
}


def _with_bags(function: str, call: RValue) -> str:
    return f"{function}({', '.join([*arguments_as_text(call, but='keep.inbag'), 'keep.inbag = TRUE'])})"


def _unquoted(argument: RValue) -> RValue:
    parts = argument.members()
    return parts[1] if argument.kind is Kind.CALL and len(parts) == 2 and parts[0].symbol == "~" else argument


def _recipe(recipe: RValue, in_caret: bool) -> Preprocessing | None:
    steps = [step.attribute("class").texts()[0] for step in recipe["steps"].members()]
    return Preprocessing.of_recipe(steps, in_caret) if steps else None


def _outcome_of_recipe(recipe: RValue) -> str | None:
    roles = zip(recipe["var_info"]["variable"].texts(), recipe["var_info"]["role"].texts(), strict=True)
    return next((name for name, role in roles if role == "outcome"), None)


def _response(terms: RValue) -> str | None:
    return as_text(terms.members()[1]) if len(terms.members()) == 3 else None


def _formula(
    terms: RValue, columns: RValue | None = None, xlevels: RValue | None = None, contrasts: RValue | None = None
) -> dict[str, Any]:
    """As formula.py describes it. `columns` is a frame like the training data."""
    labels = [as_text(each) for each in terms.attribute("variables").members()[1:]]
    labels = labels[int(terms.attribute("response").number() or 0) :]
    levels = {name: each.texts() for name, each in xlevels.parts()} if xlevels else {}
    kinds = terms.attribute("dataClasses")
    kind_of = dict(zip(kinds.attribute("names").texts(), kinds.texts(), strict=True))
    raw = {name: each.attribute("levels").texts() for name, each in columns.parts()} if columns else {}
    return {
        "columns": raw or {name: [] for label in labels if (name := plain_column(label)) == label.strip("`")},
        "variables": {label: levels.get(label.strip("`"), []) for label in labels},
        "contrasts": {name: "".join(each.texts()) for name, each in contrasts.parts()} if contrasts else {},
        "labelled": [name for name, kind in kind_of.items() if kind in ("ordered", "character")],
    }


def as_frame(table: RValue) -> pd.DataFrame:
    """A data frame's columns of numbers, factors and text."""
    columns = {name: np.ravel(column.plain()) for name, column in table.parts()}
    return pd.DataFrame({name: pd.Series(values).infer_objects() for name, values in columns.items()})


def as_text(code: RValue) -> str:
    if code.kind is Kind.CALL:
        return _call_as_text(code)
    if name := code.symbol:
        return name if re.fullmatch(r"[\w.]+", name) else f"`{name}`"
    if code.kind is Kind.LOGICAL:
        values = ["TRUE" if each == 1 else "FALSE" if each == 0 else "NA" for each in code.numbers().ravel()]
    else:
        values = [json.dumps(each, ensure_ascii=False) for each in code.texts()]
        write = "{:.0f}L".format if code.kind is Kind.INTEGER else number_text
        values += [write(each) for each in code.numbers().ravel()[:11]]
    if len(values) == 1:
        return values[0]
    if 1 < len(values) <= 10:
        return f"c({', '.join(values)})"
    return {Kind.NULL: "NULL", Kind.MISSING_ARGUMENT: ""}.get(code.kind, TOO_LONG)


def arguments_as_text(call: RValue, but: str | None = None) -> list[str]:
    named = [(name, as_text(part)) for name, part in list(call.parts())[1:] if not name or name != but]
    return [f"{name} = {text}" if name else text for name, text in named]


def _call_as_text(call: RValue) -> str:
    function, arguments = call.members()[0], arguments_as_text(call)
    name = function.symbol or ""
    if name == "(":
        return f"({arguments[0]})"
    if name in ("[", "[["):
        return f"{arguments[0]}{name}{', '.join(arguments[1:])}{']' * len(name)}"
    if name in TIGHT_OPERATORS:
        return name.join(arguments)
    if name in (*SPACED_OPERATORS, "!") or name.startswith("%"):
        return name + arguments[0] if len(arguments) == 1 else f" {name} ".join(arguments)
    return f"{as_text(function)}({', '.join(arguments)})"
