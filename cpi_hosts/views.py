"""Our results as InterpretML's explanations, with their Plotly figures."""

from html import escape
from typing import Any

import numpy as np
import pandas as pd
from interpret.api.base import ExplanationMixin
from plotly import graph_objects as go

import cpi_engine as cpi

MAX_BARS = 20
COLOURS = {"needed": "#0072B2", "replaceable": "#E69F00", "used": "#A8A8A8", "unused": "#D9D9D9"}
UP, DOWN = "#D55E00", "#0072B2"
EVERYTHING = -1  # InterpretML's key for all of an explanation's data


class GlobalView(ExplanationMixin):  # type: ignore[misc]
    """The key None stands for the importances, and a column's position for its effect."""

    explanation_type = "global"

    def __init__(self, result: cpi.Explanation, name: str) -> None:
        self.result, self.name = result, name
        verdicts = result.to_frame()["verdict"]
        lines = [(column, verdicts[unit]) for unit in result.values.index for column in result.groups.get(unit, [unit])]
        self.selector = pd.DataFrame(lines, columns=["Name", "Verdict"])
        self.feature_names = self.selector["Name"].tolist()

    def data(self, key: int | None = None) -> dict[str, Any]:
        if key == EVERYTHING:
            return {"overall": self.data(), "specific": [self.data(each) for each in self.selector.index]}
        if key is None:
            table = self.result.to_frame().loc[self.result.values.index]
            columns = {
                "scores": "importance",
                "lower_bounds": "ci_low",
                "upper_bounds": "ci_high",
                "verdicts": "verdict",
            }
            return {"type": "univariate", "names": table.index.tolist()} | {
                new: table[old].tolist() for new, old in columns.items()
            }
        effects, output = self.result.effects(self.feature_names[key]), self.result.info["outputs"][-1]
        effects = effects[effects["output"] == output] if "output" in effects else effects
        names = ["missing" if pd.isna(value) else value for value in effects["value"].tolist()]
        return {"type": "univariate", "names": names, "scores": effects["effect"].tolist()}

    def visualize(self, key: int | None = None) -> Any:
        if key is None:
            return self._importances()
        data, info = self.data(key), self.result.info
        if any(isinstance(value, str | bool) for value in data["names"]):
            figure = _bars(data["names"][::-1], data["scores"][::-1], marker_color=DOWN)
        else:
            figure = go.Figure(go.Scatter(x=data["names"], y=data["scores"], mode="lines+markers"))
        output = f"P({info['outputs'][-1]})" if info["task"] == "classification" else info["outputs"][-1]
        return figure.update_layout(title=_text(f"Effect of {self.feature_names[key]} on {output}"))

    def _importances(self) -> Any:
        table, info = self.result.to_frame(), self.result.info
        # A replaceable feature has a small importance, and must not be the first to be left out.
        shown = table[table[["importance", "marginal"]].max(axis=1).rank(ascending=False, method="first") <= MAX_BARS]
        figure = _bars(
            [f"{name} ({verdict})" for name, verdict in shown["verdict"].items()],
            shown["importance"].tolist(),
            marker_color=[COLOURS[verdict] for verdict in shown["verdict"]],
            error_x={"array": (shown["ci_high"] - shown["importance"]).tolist()},
        )
        lines = [f"Importance of {len(shown)} of {len(table)} features, with {100 * (1 - info['alpha']):g}% intervals"]
        lines += [f"At least one is needed of: {_first(members)}" for members in self.result.families["members"][:3]]
        if info["warnings"]:
            lines.append("There are warnings. Print this explanation's result to read them.")
        quantity = f"{'Fall' if info['is_negated_score'] else 'Rise'} in {info['loss']}, given the other features"
        title = {"text": "<br>".join(map(_text, lines)), "font_size": 14, "y": 0.96, "yanchor": "top"}
        return figure.update_layout(title=title, xaxis_title=_text(quantity), margin_t=50 + 20 * len(lines))


class LocalView(ExplanationMixin):  # type: ignore[misc]
    """A key is a row's position."""

    explanation_type = "local"

    def __init__(self, result: cpi.Contributions, y: Any, name: str) -> None:
        self.result, self.name = result, name
        self.feature_names = list(result.groups)
        predictions = result.predictions.map(lambda value: float(f"{value:.4g}"))
        self.selector = pd.DataFrame({"Row": list(map(str, predictions.index)), "Predicted": predictions.tolist()})
        if y is not None:
            self.selector["Actual"] = np.ravel(y).tolist()

    def data(self, key: int | None = None) -> dict[str, Any] | None:
        if key == EVERYTHING:
            return {"overall": None, "specific": [self.data(each) for each in self.selector.index]}
        if key is None:
            return None
        return {
            "type": "univariate",
            "names": self.feature_names,
            "scores": self.result.values.iloc[key].tolist(),
            "extra": {"names": ["Base"], "scores": [self.result.base]},
        }

    def visualize(self, key: int | None = None) -> Any:
        if key is None:
            sizes = self.result.values.abs().mean().nlargest(MAX_BARS)
            figure = _bars(sizes.index.tolist(), sizes.tolist(), marker_color=DOWN)
            return figure.update_layout(title=_text(f"Mean size of the contributions to {self.result.info['output']}"))
        values = self.result.values.iloc[key]
        shown = values[values.abs().nlargest(MAX_BARS).index]
        if len(others := values.drop(shown.index)):
            shown[f"{len(others)} others"] = others.sum()
        figure = _bars(shown.index.tolist(), shown.tolist(), marker_color=[UP if each > 0 else DOWN for each in shown])
        title = f"Row {values.name}: from the average {self.result.base:.4g} to {self.result.predictions.iloc[key]:.4g}"
        return figure.update_layout(
            title=_text(title), xaxis_title=_text(f"Contribution to {self.result.info['output']}")
        )


def _bars(names: list[Any], values: list[float], **looks: Any) -> Any:
    """Draw from the top down. The bars go by position, so that Plotly takes no name for a number or a date."""
    at = list(range(len(names)))
    figure = go.Figure(go.Bar(x=values, y=at, orientation="h", hoverinfo="x", **looks))
    return figure.update_yaxes(tickvals=at, ticktext=list(map(_text, names)), autorange="reversed", automargin=True)


def _first(members: list[str]) -> str:
    return ", ".join(members[:5]) + (f" and {len(members) - 5} more" if len(members) > 5 else "")


def _text(name: object) -> str:
    """Keep a name as text. Plotly reads some HTML, and mathematics between dollar signs."""
    return escape(str(name), quote=False).replace("$", "&#36;")
