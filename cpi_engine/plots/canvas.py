"""What all plots share: axes, colours, and names that stay text."""

from collections.abc import Iterable, Sequence
from typing import Any

from cpi_engine.errors import import_extra
from cpi_engine.text import printable

# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers say the same without colour.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000")
MARKERS = "os^DvP<X>"
VERDICT_COLOURS = {
    "needed": COLOURS[0],
    "family": "#7FB8D8",
    "replaceable": COLOURS[1],
    "used": "#A8A8A8",
    "unused": "#D9D9D9",
}
GREY, MAX_LABEL_LENGTH, FONT_SIZE = "#767676", 36, 10

# Axes; a Figure, which is sized to fit; or None for a new figure from pyplot.
Canvas = Any


def new_figure() -> Any:
    """A figure that pyplot does not know, so that it needs no screen and no closing."""
    return import_extra("matplotlib.figure", "plots", "Plotting").Figure()


def axes_on(canvas: Canvas, size: tuple[float, float]) -> Any:
    if canvas is None:
        canvas = import_extra("matplotlib.pyplot", "plots", "Plotting").figure()
    if hasattr(canvas, "add_subplot"):
        canvas.set_size_inches(size)
        canvas.set_layout_engine("constrained")
        canvas = canvas.add_subplot()
    canvas.spines[["top", "right"]].set_visible(False)
    return canvas


def style(index: int) -> dict[str, str]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def label(name: object) -> str:
    """Long names keep both ends, since either may tell them apart."""
    text, half = printable(name), MAX_LABEL_LENGTH // 2
    return text if len(text) <= MAX_LABEL_LENGTH else f"{text[: half - 1]}…{text[-half:]}"


def marked_label(name: object, mark: str, holds: bool) -> str:
    return f"{label(name)} ({mark})" if holds else label(name)


def label_inches(labels: Iterable[str]) -> float:
    return 0.08 * max(map(len, labels), default=0)


def name_ticks(ax: Any, side: str, labels: Sequence[str]) -> None:
    """Label the positions 0, 1, ... of the "x" or "y" side, in a font small enough for all to fit."""
    box = ax.get_window_extent()
    room = (box.width if side == "x" else box.height) * 72 / ax.figure.dpi / max(len(labels), 1)
    turned = {"rotation": 90} if side == "x" else {}
    axis = getattr(ax, f"{side}axis")
    axis.set_ticks(range(len(labels)), labels, parse_math=False, fontsize=min(FONT_SIZE, 0.9 * room), **turned)
    ends = (-0.6, len(labels) - 0.4)
    ax.set(**{f"{side}lim": ends if side == "x" else ends[::-1]})


def caption(ax: Any, side: str, text: str, title: str) -> None:
    getattr(ax, f"set_{side}label")(printable(text), parse_math=False)
    ax.set_title(title, loc="left", fontsize=FONT_SIZE, color=GREY, parse_math=False)


def in_percent(ax: Any) -> Any:
    """Label the x side, which holds shares of 1, in percent."""
    ax.xaxis.set_major_formatter(lambda share, _: f"{round(100 * share, 6) + 0.0:g}%")
    return ax


def legend(ax: Any, entries: Sequence[tuple[Any, str]]) -> None:
    handles = [handle for handle, _ in entries]
    # The texts are set afterwards, because matplotlib may drop a label that starts with an underscore.
    box = ax.legend(handles, ["-"] * len(handles), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for text, (_, name) in zip(box.get_texts(), entries, strict=True):
        text.set(text=name, parse_math=False)


def hollow_entry(ax: Any) -> tuple[Any, str]:
    return ax.plot([], [], "o", color=GREY, markerfacecolor="white")[0], "collapsed"


def shown_of(n_shown: int, n_all: int) -> str:
    return f"The top {n_shown} of {n_all} features" if n_shown < n_all else ""
