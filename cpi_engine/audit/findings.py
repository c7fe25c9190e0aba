"""What the numbers say, in plain words."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from cpi_engine.inference import VERDICTS, Interval
from cpi_engine.results import (
    CAUSES,
    NO_DISAGREEMENT,
    NOTHING_TO_SHARE,
    SHARE_MEANING,
    Comparison,
    Explanation,
    Importance,
    decisions,
    describe_quantity,
    differing_features,
    is_collapsed,
    lacking,
    leading,
    loss_increases,
    pairs_of,
    plain_number,
    replacements,
    scored_rows,
    shares_in_words,
    strength_meaning,
)
from cpi_engine.text import listing, quoted

MAX_NAMED, MAX_CARRIERS = 12, 5
MIN_STRENGTH = 0.001
# Two models predict about as well if the whole interval lies within these shares of the first's loss and advantage.
SIMILAR_LOSS, SIMILAR_ADVANTAGE = 0.1, 0.25


class Statement(NamedTuple):
    topic: str
    text: str
    table: pd.DataFrame | None = None


def about_model(result: Explanation, accuracy: Mapping[str, Interval]) -> Iterator[Statement]:
    table, info = result.to_frame(), result.info
    yield _about_accuracy(info, accuracy)
    yield _about_shares(result.shares, info["alpha"])
    having = {word: table.index[table["verdict"] == word] for word in VERDICTS}
    if len(table) < (n_features := info.get("n_features", 0)):
        yield Statement(
            "Scope", f"The verdicts are only on {len(table)} of the {n_features} features: {_names(table.index)}."
        )
    if len(having["needed"]):
        yield Statement(
            "Needed", f"{_names(having['needed'])}. Each adds to what the other features say, and the model uses that."
        )
    else:
        yield Statement("Needed", "No single feature that was examined is shown to be needed, given the others.")
    for members in result.families["members"][:MAX_NAMED]:
        yield Statement(
            "Needed together",
            f"At least one of these is needed: {_names(members)}. Do not drop them all.",
        )
    if missed := info["missed"]:
        yield Statement("Missed", f"y goes with {_names(missed)} in a way that the model makes no use of.")
    else:
        yield Statement(
            "Missed", "No feature that was examined is shown to hold anything that the model makes no use of."
        )
    if stand_ins := replacements(result):
        by = [
            f"{_names([name])} by {_names(others[:3]) or 'many others together'}" for name, others in stand_ins.items()
        ]
        yield Statement(
            "Replaceable",
            f"{listing(by, MAX_NAMED, str, '; ')}. The model relies on these, so refit it if you drop one, and drop "
            "one at a time.",
        )
    if len(having["used"]):
        used = table["influence"][having["used"]].sort_values(ascending=False)
        moves = [f"{_names([name])} ({_influence(value, info)})" for name, value in used.items()]
        yield Statement(
            "Used, with no benefit shown",
            f"{listing(moves, MAX_NAMED, str)}. In brackets: {_influence_meaning(info)}. More rows may show that "
            "they add to the others.",
        )
    if info["constant"]:
        yield Statement("Not judged", f"{_names(info['constant'])}. Each has only one value in these rows.")
    if len(unused := having["unused"].drop(info["constant"], errors="ignore")):
        yield Statement("Unused", f"{_names(unused)}. They never move a prediction for these rows.")


def _about_shares(shares: pd.DataFrame, alpha: float) -> Statement:
    if shares.empty:
        return Statement("Carried by", NOTHING_TO_SHARE)
    largest = shares[:MAX_CARRIERS]
    return Statement("Carried by", f"A share is {SHARE_MEANING}", shares_in_words(largest, alpha))


def about_segments_and_pairs(result: Explanation) -> Iterator[Statement]:
    if result.segments["p_differs"].notna().any():
        by, differing = _names([result.info["by"]]), differing_features(result.segments, result.info["alpha"])
        text = f"The importance of {_names(differing)} differs by {by}."
        yield Statement("Segments", text if differing else f"No feature's importance is shown to differ by {by}.")
    if len(pairs := result.interactions):
        strong = pairs[pairs["strength"] >= MIN_STRENGTH][:3]
        named = [f"{_names([one])} with {_names([other])} ({share:.1%})" for one, other, share in strong.to_numpy()]
        text = f"{', '.join(named)}. In brackets: {strength_meaning(result.info)}"
        yield Statement("Interactions", text if named else f"No pair reaches a strength of {MIN_STRENGTH:.1%}.")


def about_forest(grid: Importance) -> Iterator[Statement]:
    if is_collapsed(grid).any():
        names = _names(grid.values.index[is_collapsed(grid)])
        yield Statement(
            "Collapsed",
            f"The published grid is too fine for the rows to move, so its values say nothing about these: {names}. "
            "Read the matched values.",
        )


def _about_accuracy(info: dict[str, Any], accuracy: Mapping[str, Interval]) -> Statement:
    text = f"It is scored on {scored_rows(info)}."
    own, constant = info["model_loss"], info["constant_loss"]
    if not info["is_negated_score"] and constant and 0 <= own < constant:
        text += f" Its loss ({describe_quantity(info)}) lies {1 - own / constant:.0%} below that of the best constant."
    values = {f"value ({100 * (1 - info['alpha']):g}% interval)": [with_interval(*each) for each in accuracy.values()]}
    table = pd.DataFrame(values, pd.Index(list(accuracy), name="measure")) if accuracy else None
    return Statement("Accuracy", " ".join(filter(None, [text, decisions(info)])), table)


def with_interval(value: float, low: float, high: float) -> str:
    size = max(abs(value), abs(low), abs(high))
    numbers = [plain_number(number, size) for number in (value, low, high)]
    return f"{numbers[0]} ({numbers[1]} to {numbers[2]})" if low < high else numbers[0]


def _influence(value: float, info: dict[str, Any]) -> str:
    return f"{value:.1%}" if info["task"] == "classification" else plain_number(value)


def _influence_meaning(info: dict[str, Any]) -> str:
    what = (
        "the share of decisions that change"
        if info["task"] == "classification"
        else "how far a prediction moves, on average,"
    )
    return f"{what} when the feature gets another row's value"


def about_loss(name: str, first: str, increase: float, low: float, high: float, advantage: float) -> str:
    """Hold one model against the first, which has this `advantage`. All are shares of the first's loss."""
    if low > 0 or high < 0:
        verdict = f"{name} predicts {'worse' if low > 0 else 'better'} than {first}."
    elif max(high, -low) <= min(SIMILAR_LOSS, SIMILAR_ADVANTAGE * advantage):
        verdict = f"{name} predicts about as well as {first}."
    else:
        verdict = f"These rows cannot tell whether {name} predicts better or worse than {first}."
    return f"{verdict} Its loss differs by {increase:+.1%} ({low:+.1%} to {high:+.1%})."


def about_agreement(comparison: Comparison) -> Iterator[Statement]:
    increases = loss_increases(comparison)
    for name, line in increases[1:].dropna().iterrows():
        yield Statement("Loss", about_loss(_names([name]), _names(increases.index[:1]), *line))
    if known := [(value, a, b) for a, b, value in pairs_of(comparison) if value == value]:
        least, a, b = min(known)
        verdict = f"{NO_DISAGREEMENT} " if comparison.disagreements.empty else ""
        yield Statement(
            "Agreement",
            f"{verdict}The least alike are {_names([a])} and {_names([b])}, "
            f"whose shares of importance overlap by {least:.0%}.",
        )
    for feature, needing, others in list(_needed_by_some(comparison))[:MAX_NAMED]:
        rest = ", ".join(f"{word} in {_names([model])}" for model, word in others.items())
        yield Statement("Different verdicts", f"{_names([feature])} is needed in {_names(needing)}, but {rest}.")
    for model, lacks in lacking(comparison).items():
        if lacks.any():
            yield Statement("Different features", f"{_names([model])} was not given {_names(lacks.index[lacks])}.")
    for name, found in list(comparison.disagreements.groupby("feature", sort=False))[:MAX_NAMED]:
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
    return listing(names, MAX_NAMED, quoted)
