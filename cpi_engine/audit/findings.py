"""What the numbers say, in plain words."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from cpi_engine.audit.comparison import CAUSES, NO_DISAGREEMENT, Comparison, lacking, pairs_of
from cpi_engine.inference import VERDICTS
from cpi_engine.results import (
    Dependence,
    Explanation,
    Importance,
    is_collapsed,
    leading,
    performance,
    replacements,
    scored_rows,
    stand_ins_of,
)
from cpi_engine.text import listing, printable

MOST_NAMED = 12
# A column that the others predict this well is given away by them.
LEAST_PROXY = 0.1


class Statement(NamedTuple):
    topic: str
    text: str


def about_model(result: Explanation) -> Iterator[Statement]:
    table, info = result.to_frame(), result.info
    yield Statement("Accuracy", _accuracy(info))
    having = {word: table.index[table["verdict"] == word] for word in VERDICTS}
    if len(having["needed"]):
        yield Statement(
            "Needed", f"{_names(having['needed'])}. Nothing that we could build from the other features does as well."
        )
    else:
        yield Statement("Needed", "No single feature is shown to be needed, given the others.")
    for members in result.families["members"][:MOST_NAMED]:
        yield Statement(
            "Needed together",
            f"At least one of these is needed: {_names(members)}. They stand in for each other, so do not drop them "
            "all.",
        )
    if missed := info.get("missed"):
        yield Statement("Missed", f"y goes with {_names(missed)} in a way that the model makes no use of.")
    if stand_ins := replacements(result):
        by = [
            f"{_names([name])} by {_names(others[:3]) or 'many others together'}" for name, others in stand_ins.items()
        ]
        yield Statement(
            "Replaceable",
            f"{listing(by, MOST_NAMED, str, '; ')}. The model relies on these, so refit it if you drop one, and drop "
            "one at a time.",
        )
    if len(having["used"]):
        used = table["influence"][having["used"]].sort_values(ascending=False)
        moves = [f"{_names([name])} ({_influence(value, info)})" for name, value in used.items()]
        yield Statement(
            "Used, with no benefit shown",
            f"{listing(moves, MOST_NAMED, str)}. In brackets: {_influence_meaning(info)}. More rows may show that "
            "they add to the others.",
        )
    if info["constant"]:
        yield Statement("Not judged", f"{_names(info['constant'])}. Each has only one value in these rows.")
    if len(unused := having["unused"].drop(info["constant"], errors="ignore")):
        yield Statement("Unused", f"{_names(unused)}. They never move a prediction for these rows.")


def about_absent_columns(found: Dependence, result: Explanation) -> Iterator[Statement]:
    """Does the model use a proxy for a column of X that it was not given?"""
    verdict = {
        member: word
        for name, word in result.to_frame()["verdict"].items()
        for member in result.groups.get(name, [name])
    }
    hidden = []
    for name, r_squared in found.r_squared.dropna().nlargest(MOST_NAMED).items():
        proxies = [each for each in stand_ins_of(found, [name]) if verdict.get(each, "unused") != "unused"]
        if r_squared < LEAST_PROXY or not proxies:
            hidden.append(name)
            continue
        used = ", ".join(f"{_names([each])} ({verdict[each] or 'used'})" for each in proxies[:3])
        yield Statement(
            "Proxy",
            f"The model was not given {_names([name])}, but its features predict {r_squared:.0%} of the variance of "
            f"that column (for a number, of its ranks), chiefly through {used}.",
        )
    if hidden:
        yield Statement(
            "No proxy found",
            f"The model was not given {_names(hidden)}, and the features that it uses predict less than "
            f"{LEAST_PROXY:.0%} of the variance of {'each' if len(hidden) > 1 else 'it'}.",
        )


def about_forest(grid: Importance) -> Iterator[Statement]:
    if is_collapsed(grid).any():
        names = _names(grid.values.index[is_collapsed(grid)])
        yield Statement(
            "Collapsed",
            f"The published grid is too fine for the rows to move, so its values say nothing about these: {names}. "
            "Read the matched values.",
        )


def _accuracy(info: dict[str, Any]) -> str:
    text, own, constant = f"On {scored_rows(info)}: {performance(info)}.", info["model_loss"], info["constant_loss"]
    if info["is_negated_score"] or not constant or not 0 <= own < constant:
        return text
    return f"{text} So it removes {1 - own / constant:.0%} of the loss of a prediction that ignores all features."


def _influence(value: float, info: dict[str, Any]) -> str:
    return f"{value:.1%}" if info["task"] == "classification" else f"{value:.3g}"


def _influence_meaning(info: dict[str, Any]) -> str:
    what = (
        "the share of decisions that change"
        if info["task"] == "classification"
        else "how far a prediction moves, on average,"
    )
    return f"{what} when the feature gets another row's value"


def about_agreement(comparison: Comparison) -> Iterator[Statement]:
    if known := [(value, a, b) for a, b, value in pairs_of(comparison) if value == value]:
        least, a, b = min(known)
        verdict = f"{NO_DISAGREEMENT} " if comparison.disagreements.empty else ""
        yield Statement(
            "Agreement",
            f"{verdict}The least alike are {_names([a])} and {_names([b])}, "
            f"whose shares of importance overlap by {least:.0%}.",
        )
    for feature, needing, others in list(_needed_by_some(comparison))[:MOST_NAMED]:
        rest = ", ".join(f"{word} in {_names([model])}" for model, word in others.items())
        yield Statement("Different verdicts", f"{_names([feature])} is needed in {_names(needing)}, but {rest}.")
    for model, lacks in lacking(comparison).items():
        if lacks.any():
            yield Statement("Different features", f"{_names([model])} was not given {_names(lacks.index[lacks])}.")
    for name, found in list(comparison.disagreements.groupby("feature", sort=False))[:MOST_NAMED]:
        worst = found.iloc[0]
        yield Statement(
            "Disagreement",
            f"{_names([name])} has {worst.share_a:.0%} of the importance in {_names([worst.model_a])}, but "
            f"{worst.share_b:.0%} in {_names([worst.model_b])}: {CAUSES[worst.cause]}",
        )


def _needed_by_some(comparison: Comparison) -> Iterator[tuple[str, list[str], dict[str, str]]]:
    """Yield each feature that only some models need, with those models and the verdicts of the others."""
    verdicts = comparison.verdicts.mask(lacking(comparison), "not given")
    for feature, words in verdicts.loc[leading(comparison.shares.max(axis=1), None)].iterrows():
        needing = words.index[words == "needed"].tolist()
        others = words[words != "needed"].dropna().to_dict()
        if needing and others:
            yield feature, needing, others


def _names(names: Iterable[str]) -> str:
    every = [f"“{printable(name)}”" for name in names]
    return listing(every, MOST_NAMED, str)
