import io
from itertools import pairwise

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import cpi_engine as cpi
from cpi_engine.plots.canvas import new_figure
from cpi_engine.plots.effects import draw_effects
from tests.support import HOSTILE_NAMES, correlated, grow

matplotlib.use("Agg")
KINDS = ["bar", "dot", "box", "rank", "conditioning"]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    from matplotlib import pyplot

    pyplot.close("all")


def names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def svg_of(ax):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(text := io.StringIO(), format="svg")
    return text.getvalue()


def test_bars_and_lines_show_the_values_and_quantiles(regression):
    result, given = cpi.importance(*regression), Figure().add_subplot()
    ax, order = result.plot(ax=given, quantiles=(0.1, 0.9)), result.to_frame().index
    assert ax is given and names(ax) == list(order)
    assert [bar.get_width() for bar in ax.patches] == result.values[order].tolist()
    ends = np.array(ax.collections[-1].get_segments())[:, :, 0]
    np.testing.assert_allclose(ends, result.per_tree[order].quantile([0.1, 0.9]).T)
    assert names(result.plot(sort=False)) == list("abcd")


def test_the_heat_map_shows_the_conditioning(regression):
    result = cpi.importance(*regression)
    ax = result.plot("conditioning")
    columns = [label.get_text() for label in ax.get_xticklabels()]
    np.testing.assert_array_equal(ax.images[0].get_array(), result.conditioning.loc[names(ax), columns])


@pytest.mark.parametrize("kind", KINDS)
def test_collapsed_features_are_marked(deep, kind):
    assert "x1 (collapsed)" in names(cpi.importance(*deep, "grid").plot(kind))


def test_names_stay_text_in_every_plot():
    X, y = correlated(200)
    X.columns = HOSTILE_NAMES
    model = grow("sklearn", X, y, 5, 3, features=0.5)
    result, sweep = cpi.importance(model, X, y), cpi.threshold_sweep(model, X, y)
    comparison = cpi.compare(dict.fromkeys(HOSTILE_NAMES, model), X, y)
    plots = [*map(result.plot, KINDS), result.plot("box", horizontal=False), result.plot(against=result)]
    for ax in [*plots, sweep.plot(), sweep.plot("ranks"), comparison.plot(), comparison.plot("values")]:
        svg = svg_of(ax)
        assert "<script" not in svg and all(f">{name}" in svg for name in HOSTILE_NAMES[1:])
    for shown in (result, sweep, comparison):
        assert "<script" not in shown._repr_html_() and all(name in repr(shown) for name in HOSTILE_NAMES)


@pytest.mark.parametrize("top", [30, None])
@pytest.mark.slow
def test_300_long_names_neither_overlap_nor_leave_the_figure(top):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 300))).add_prefix("a very long name " * 6)
    y = X.iloc[:, 0]
    ax = cpi.importance(grow("sklearn", X, y, 5), X, y).plot(top=top)
    ax.figure.canvas.draw()
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert len(set(names(ax))) == (top or 300) and min(box.x0 for box in boxes) >= 0
    assert not any(box.overlaps(below) for box, below in pairwise(boxes))
    assert ("30 of 300" in ax.get_title("left")) == (top == 30)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "bars"}, "Did you mean 'bar'"),
        ({"top": 0}, "top must be"),
        ({"quantiles": (0.9, 0.1)}, "rising"),
        ({"interval": "confidence"}, "per_row=True"),
    ],
)
def test_bad_arguments_are_named(regression, options, message):
    with pytest.raises(cpi.CPIError, match=message):
        cpi.importance(*regression).plot(**options)


def test_shap_draws_the_values():
    import shap
    from matplotlib import pyplot

    X, y = correlated(200)
    X.columns = HOSTILE_NAMES
    result = cpi.importance(grow("sklearn", X, y, 5, 3), X, y, "marginal")
    shap.plots.bar(result.to_shap(), show=False)
    ax = pyplot.gca()
    assert sorted(bar.get_width() for bar in ax.patches) == pytest.approx(sorted(result.values))
    assert f">{HOSTILE_NAMES[1]}<" in svg_of(ax)


def test_bars_are_grey_unless_they_pass_after_holms_correction(regression):
    result = cpi.importance(*regression, "matched", per_row=True)
    ax, passed = result.plot(ax=new_figure(), interval="confidence"), result.inference()["p_adjusted"] < 0.05
    is_grey = [len(set(bar.get_facecolor()[:3])) == 1 for bar in ax.patches]
    assert is_grey == (~passed[result.to_frame().index]).tolist() and "per tree" in ax.get_xlabel()
    assert result.to_frame()["ci_low"].sort_index().equals(result.inference()["ci_low"])
    widths = [bar.get_width() for bar in result.plot("conditioning", ax=new_figure()).patches]
    assert widths == pytest.approx(result.to_frame()["r_squared"].tolist())


@pytest.mark.parametrize("is_skewed", [False, True])
def test_an_effect_fills_its_picture_and_the_missing_label_stands_clear(is_skewed):
    values = np.linspace(0, 1000, 21)
    values[-1] *= 50 if is_skewed else 1
    table = pd.DataFrame({"value": [*values, np.nan], "effect": np.arange(22.0), "rows": 10})
    ax = draw_effects(table, "x", True, new_figure(), quantity="", size=(3.4, 2.5))
    ax.figure.draw_without_rendering()
    *_, last, missing = (text.get_window_extent() for text in ax.get_xticklabels())
    at = ax.lines[0].get_xdata()
    assert last.x1 < missing.x0 and np.ptp(at[:-1]) > 0.9 * np.ptp(at) and ("rank" in ax.get_xlabel()) == is_skewed
