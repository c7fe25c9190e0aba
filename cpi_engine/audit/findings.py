"""What the numbers say, in plain words."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cpi_engine.audit.comparison import CAUSES, NO_DISAGREEMENT, Comparison
from cpi_engine.results import Importance, leading
from cpi_engine.text import listing, printable

LEVEL = 0.05
# Of the marginal value. Below the first, most of it is borrowed; below the second, what is left may be a leak.
BORROWED, NEGLIGIBLE = 0.25, 0.02
MOST_NAMED = 12


class Statement(NamedTuple):
    topic: str
    text: str


def about_model(marginal: Importance, grid: Importance, matched: Importance) -> Iterator[Statement]:
    order, status = leading(matched.values, None), matched.diagnostics["status"]
    read, needed = (each._inference()["p_adjusted"] < LEVEL for each in (marginal, matched))
    kept, at_most = matched.values / marginal.values, matched._inference()["ci_high"] / marginal.values
    determined = read & (status == "determined")
    borrowed = read & ~determined & ((~needed & (at_most < BORROWED)) | (needed & (kept < NEGLIGIBLE)))
    needed &= ~borrowed & ~determined
    unused = status == "unused"
    statements = {
        "Needed": (needed, "The loss rises without these even when all other features are held fixed: {}."),
        "Only through correlates": (
            borrowed,
            "The forest reads these, but they add little or nothing to the features that they are correlated with: "
            "{}. Features that stand in for each other can all be here, so drop them one at a time.",
        ),
        "Determined by others": (
            determined,
            "The forest reads these, but the other features fix them almost exactly, as with a copy: {}. "
            "Their conditional value is near 0 for that reason alone. Audit them as a group.",
        ),
        "Not shown to matter": (
            ~(needed | borrowed | determined | unused),
            "The data cannot tell the conditional value of these from 0, which does not make them useless: {}.",
        ),
        "Unused": (unused, "No tree splits on these: {}."),
        "Collapsed": (
            grid._collapsed,
            "The published grid is too fine for the rows to move, so its values say nothing about these: {}. "
            "Read the matched values.",
        ),
    }
    if not needed.any():
        yield Statement("Needed", "No single feature is shown to be needed once the others are held fixed.")
    for topic, (holds, text) in statements.items():
        if holds.any():
            yield Statement(topic, text.format(_names(order[holds[order]])))


def about_agreement(comparison: Comparison) -> Iterator[Statement]:
    if known := [(value, a, b) for a, b, value in comparison._pairs() if value == value]:
        least, a, b = min(known)
        verdict = f"{NO_DISAGREEMENT} " if comparison.disagreements.empty else ""
        yield Statement(
            "Agreement",
            f"{verdict}The least alike are {_names([a])} and {_names([b])}, "
            f"whose shares of importance overlap by {least:.0%}.",
        )
    for model, lacks in comparison._lacks.items():
        if lacks.any():
            yield Statement("Different features", f"{_names([model])} was not given {_names(lacks.index[lacks])}.")
    for name, found in list(comparison.disagreements.groupby("feature", sort=False))[:MOST_NAMED]:
        worst = found.iloc[0]
        yield Statement(
            "Disagreement",
            f"{_names([name])} has {worst.share_a:.0%} of the importance in {_names([worst.model_a])}, but "
            f"{worst.share_b:.0%} in {_names([worst.model_b])}: {CAUSES[worst.cause]}",
        )


def _names(names: Iterable[str]) -> str:
    every = [f"“{printable(name)}”" for name in names]
    return listing(every, MOST_NAMED, str)
