"""The result of `explain`."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any, Self

import numpy as np
import pandas as pd

from cpi_engine.data import UNKNOWN, name_finder, name_of_column
from cpi_engine.errors import CPIError, import_extra
from cpi_engine.inference import SEGMENT_COLUMNS, VERDICTS, Family
from cpi_engine.results.dependence import Dependence, stand_ins_of
from cpi_engine.results.display import TOP, Page, require_kind
from cpi_engine.results.effects import Curves, EffectsByLevel, effects_frame
from cpi_engine.results.explanation_plots import (
    EXPLANATION_KINDS,
    plot_effects,
    plot_effects_by_level,
    plot_explanation,
    plot_segments,
)
from cpi_engine.results.explanation_text import (
    explanation_page,
    methods_paragraph,
    with_segments_and_pairs,
    with_shares,
)
from cpi_engine.results.other_tools import rises_as_shap, shap_explanation
from cpi_engine.results.result import (
    Content,
    Result,
    by_label,
    restored_table,
    stored_table,
    with_nulls,
)
from cpi_engine.results.shares import plot_shares, shares_frame
from cpi_engine.text import listing, unknown_choice

COLUMNS = ["importance", "ci_low", "ci_high", "marginal", "gain", "p_value", "p_adjusted", "influence", "verdict"]


class Explanation(Result, file_format="cpi-explanation", version=3):
    """What a model's prediction needs, and how sure that is. It holds neither the model nor X.

    Attributes
    ----------
    values
        By feature, in the model's order: the rise in loss when the feature is exchanged, given the others.
    shares
        By group of related columns or single feature, the largest first: `members`, `share`, `ci_low` and `ci_high`. A
        share is the part of the model's accuracy that rests on the members, and all add up to 1. The frame is empty if
        the model is not shown to be better than a constant. A feature that helps only by correcting another can have a
        share near 0, or below.
    families
        A frame of `members`, `importance` and `p_adjusted`: the smallest sets of related features, none of them needed
        alone, of which at least one is needed; or all features, if no smaller claim holds. The importance is that of
        exchanging the members together.
    segments
        With `by`: a frame of `segment`, `feature`, `importance`, `ci_low`, `ci_high` and `p_differs`. That is the
        p-value that the feature's importance is the same in all segments, with Holm's correction over the features.
    interactions
        A frame of `feature`, `other` and `strength`, the strongest first. Either may be a group of `shares`. The
        strength is a share of the prediction's
        variance on the link's scale, and 0 for an additive model. Like `segments`, it is empty unless asked for.
    per_row
        Rows by features: the rise in each row's own loss, or NaN for a row that was not scored. None for a scorer or
        metric, which has no value for a single row, and with ``per_row=False``.
    groups
        ``{name: members}``.
    dependence
        The `Dependence` of the model's input columns.
    info
        What was scored and how; `model_loss` and the best constant's `constant_loss`; the features that add
        something which the model has `missed`; the text on a `possible_leak`, or None; notes, warnings and versions.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, linear_model
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> result = cpi.explain(linear_model.LinearRegression(), X, y, cv=5)
    """

    def __init__(
        self,
        *,
        table: pd.DataFrame,
        per_row: pd.DataFrame | None,
        per_donor: pd.DataFrame,
        groups: dict[str, list[str]],
        effects: Mapping[str, Sequence[Any]],
        dependence: Dependence,
        info: dict[str, Any],
        families: Sequence[Family] = (),
        shares: pd.DataFrame | None = None,
        segments: pd.DataFrame | None = None,
        interactions: pd.DataFrame | None = None,
        effects_by_level: Sequence[EffectsByLevel] = (),
    ) -> None:
        self.shares = shares_frame([]) if shares is None else shares
        self.segments = segments_frame([]) if segments is None else segments
        self.interactions = interactions_frame([]) if interactions is None else interactions
        self._effects_by_level = {(each.feature, each.other): each for each in effects_by_level}
        self._table, self._per_donor = table[COLUMNS], per_donor
        self._effects = {name: Curves(*curves) for name, curves in effects.items()}
        self.values, self.per_row, self.groups = table["importance"].copy(), per_row, groups
        self.families = pd.DataFrame(list(families), columns=Family._fields).astype(
            {"importance": float, "p_adjusted": float}
        )
        self.dependence, self.info = dependence, info

    def to_frame(self) -> pd.DataFrame:
        """By feature, the most important first.

        importance, ci_low, ci_high
            As in `values`, with a two-sided interval at level 1 − alpha.
        marginal
            The rise in loss when the feature is exchanged freely: plain permutation importance.
        p_value, p_adjusted
            The test that the feature adds to the others and that the model takes this from it; and Holm's correction
            over the features in this result.
        gain
            The share of the error of the best prediction without the feature that the model's own part for it
            explains. It is below 0 where that part points the wrong way.
        influence
            Under free exchange: the mean absolute change of a number, or the share of decisions that change.
        verdict
            ``"needed"``, ``"replaceable"``, ``"used"`` or ``"unused"``.

        Examples
        --------
        >>> result.to_frame().loc["bmi", "verdict"]
        'needed'
        """
        return self._table.sort_values("importance", ascending=False, kind="stable")

    def effects(self, feature: str, by: str | None = None) -> pd.DataFrame:
        """Which way a column moves the prediction: its accumulated local effects (Apley & Zhu 2020).

        A frame of `value`, `effect` and `rows`. The effect is the prediction at that value, less its mean, with the
        other columns as they are. A number has about 20 quantiles, and `rows` counts those from the one before. A
        category has its 40 most frequent levels. Missing values come last. With several classes or targets, the
        column `output` says whose effect a line is.

        For one of the first twelve pairs of `interactions`, `by` names the other feature. The effects are then within
        each `level` of that one, and for the last class or target. A group has those of its most influential member.

        Examples
        --------
        >>> result.effects("bmi")["effect"].is_monotonic_increasing
        True
        """
        if by is None:
            return effects_frame(curves_of_column(self, feature)[1], self.info["outputs"])
        pair = effects_of_pair(self, feature, by)
        return effects_frame(pair.curves, pair.levels).rename(columns={"output": "level"}).dropna(subset="effect")

    def methods(self) -> str:
        """A paragraph for a paper or an audit file: what was computed, on which rows, with versions and references.

        Examples
        --------
        >>> print(result.methods())
        We measured which features ...
        """
        return methods_paragraph(self.info, len(self.values), self.groups, self.families["members"].tolist())

    def plot(
        self,
        kind: str = "bar",
        *,
        feature: str | None = None,
        by: str | None = None,
        ax: Any = None,
        top: int | None = TOP,
    ) -> Any:
        """Draw on `ax` or a new figure, and return the matplotlib Axes.

        Parameters
        ----------
        kind
            ``"bar"`` or ``"dot"`` for the importance with its interval, coloured by the verdict, and then each
            family. ``"shares"`` draws what carries the model. ``"marginal"`` adds the marginal importance.
            ``"effects"`` draws those of one `feature`, by default the most influential.
            ``"dependence"`` is `Dependence.plot`. ``"segments"`` draws the importances in each
            segment. ``"interactions"`` draws the effects of `feature` by the levels of `by`, by default for the
            strongest pair.
        top
            How many of the most important features to show, or None for all.

        Examples
        --------
        >>> ax = result.plot("effects", feature="bmi")
        """
        require_kind(kind, EXPLANATION_KINDS)
        if kind == "interactions" or (kind == "effects" and by is not None):
            return plot_effects_by_level(effects_of_pair(self, feature, by), self.info, ax)
        if kind == "effects":
            name = self._table["influence"].idxmax() if feature is None else feature
            return plot_effects(
                *curves_of_column(self, self.groups.get(name, [name])[0] if feature is None else name), self.info, ax
            )
        if feature is not None or by is not None:
            raise CPIError('feature and by are for kind="effects". Pass that too, or leave them out.')
        if kind == "shares":
            return plot_shares(self.shares, self.info, ax, top)
        if kind == "segments":
            return plot_segments(self.segments, self.info, ax, top)
        return (
            self.dependence.plot(ax=ax)
            if kind == "dependence"
            else plot_explanation(self._table, self.families, self.info, kind, ax, top)
        )

    def to_sklearn(self) -> Any:
        """What scikit-learn's ``permutation_importance`` returns, with one repeat for each donor.

        Its arrays follow X's columns, with 0 for one that the model was not given. With `groups` or `features`, they
        have only what was computed, in that order. `feature_names` names the entries.

        Examples
        --------
        >>> result.to_sklearn().importances.shape
        (10, 16)
        """
        from sklearn.utils import Bunch

        names = self.info.get("in_order_of_x", list(self.values.index))
        repeats = self._per_donor.reindex(columns=names, fill_value=0.0).to_numpy(copy=True).T
        return Bunch(
            importances_mean=self.values.reindex(names, fill_value=0.0).to_numpy(copy=True),
            importances_std=repeats.std(axis=1),
            importances=repeats,
            feature_names=names,
        )

    def to_dalex(self) -> Any:
        """What dalex's ``model_parts`` returns. Its `_baseline_` is the loss of the best constant.

        Examples
        --------
        >>> result.to_dalex().result["variable"].iloc[-2]
        'bmi'
        """
        parts = import_extra("dalex.model_explanations", "dalex", "to_dalex").VariableImportance(B=len(self._per_donor))
        own, constant = self.info["model_loss"], self.info["constant_loss"]
        parts.permutation = (own + self._per_donor).assign(
            _full_model_=own, _baseline_=np.nan if constant is None else constant
        )
        losses = parts.permutation.mean().sort_values(kind="stable").rename_axis("variable")
        parts.result = losses.reset_index(name="dropout_loss").assign(label=self.info["model"])
        return parts

    def to_shap(self, X: Any = None) -> Any:
        """The importances as a `shap.Explanation`, for ``shap.plots.bar``.

        With `X` it holds `per_row` instead, for ``shap.plots.beeswarm``. Neither are Shapley values or parts of a
        prediction, so they have no base value, and shap draws no waterfall of them. For that, use `contributions`.

        Examples
        --------
        >>> result.to_shap().shape, result.to_shap(X).shape
        ((10,), (442, 10))
        """
        return shap_explanation(self.values) if X is None or self.per_row is None else rises_as_shap(self.per_row, X)

    def _content(self) -> Content:
        return {
            "info": self.info,
            "features": by_label(self._table),
            "shares": self.shares.reset_index().to_numpy().tolist(),
            "families": self.families.to_dict("records"),
            "segments": with_nulls(self.segments).to_numpy().tolist(),
            "interactions": self.interactions.to_numpy().tolist(),
            "effects_by_level": [
                each._asdict() | {"curves": each.curves._asdict()} for each in self._effects_by_level.values()
            ],
            "groups": self.groups,
            "effects": {name: curves._asdict() for name, curves in self._effects.items()},
            "dependence": self.dependence._content(),
            "per_donor": stored_table(self._per_donor),
            "per_row": None if self.per_row is None else stored_table(self.per_row),
        }

    @classmethod
    def _from_content(cls, content: Content) -> Self:
        names = pd.Index(list(content["features"]), name="feature")
        rows = content["features"].values()
        words = [row["verdict"] for row in rows]
        if not words or not set(words) <= {None, *VERDICTS}:
            raise ValueError("its verdicts are unknown")
        table = pd.DataFrame([[row[name] for name in COLUMNS[:-1]] for row in rows], names, COLUMNS[:-1], float)
        effects = {name: Curves(**stored) for name, stored in content["effects"].items()}
        for curves in effects.values():
            effects_frame(curves, content["info"]["outputs"])  # a damaged one fails now
        # Format 1 has no families, segments or interactions.
        families = [
            Family(list(members), float(size), float(p))
            for members, size, p in map(itemgetter(*Family._fields), content.get("families", ()))
        ]
        if not all(member in names for family in families for member in family.members):
            raise ValueError("its families do not fit its features")
        return cls(
            families=families,
            shares=shares_frame(content.get("shares", [])),
            segments=segments_frame(content.get("segments", [])),
            interactions=interactions_frame(content.get("interactions", [])),
            effects_by_level=[
                EffectsByLevel(**stored | {"curves": Curves(**stored["curves"])})
                for stored in content.get("effects_by_level", ())
            ],
            table=table.assign(verdict=pd.Series(words, names, object)),
            per_row=None if content["per_row"] is None else restored_table(content["per_row"], names),
            groups={name: list(map(str, members)) for name, members in content["groups"].items()},
            per_donor=restored_table(content["per_donor"], names),
            effects=effects,
            dependence=Dependence._from_content(content["dependence"]),
            info=content["info"],
        )

    def _page(self) -> Page:
        page = explanation_page(self.to_frame(), self.families, self.info, self.groups, replacements(self))
        page = with_segments_and_pairs(page, self.segments, self.interactions, self.info)
        return with_shares(page, self.shares, self.info)

    def _main_table(self) -> pd.DataFrame:
        return self.to_frame()


def replacements(result: Explanation) -> dict[str, list[str]]:
    """Name, for each replaceable feature or group, the columns outside it that stand in for its own."""
    table = result.to_frame()
    replaceable = table.index[table["verdict"] == "replaceable"]
    return {name: stand_ins_of(result.dependence, result.groups.get(name, [name])) for name in replaceable}


def has_effects(result: Explanation, column: str) -> bool:
    return column in result._effects


def curves_of_column(result: Explanation, feature: str) -> tuple[str, Curves]:
    """Find a column by its name. Return that as the result spells it, and its curves."""
    if np.ndim(feature) and not isinstance(feature, tuple):
        raise CPIError(f"Effects are for one feature at a time. Ask for each of {listing(feature)} in turn.")
    feature = name_of_column(feature)
    if feature in result.groups:
        raise CPIError(f"{feature!r} is a group. Ask for the effects of a member: {listing(result.groups[feature])}.")
    columns = [member for name in result.values.index for member in result.groups.get(name, [name])]
    if (position := name_finder(columns)(feature)) == UNKNOWN:
        raise unknown_choice("feature", feature, columns)
    no_effect = Curves([None], [[0.0] * len(result.info["outputs"])], [result.info["n_rows"]], False)
    return columns[position], result._effects.get(columns[position], no_effect)


def effects_of_pair(result: Explanation, feature: str | None, other: str | None) -> EffectsByLevel:
    """Return the curves of the strongest pair that has these features, as far as they are named."""
    pairs, groups = result._effects_by_level, result.dependence.groups
    for (one, two), effects in pairs.items():
        if all(
            name in (None, drawn) or drawn in groups.get(name or "", ())
            for name, drawn in ((feature, one), (other, two))
        ):
            return effects
    known = listing(f"{one} by {two}" for one, two in pairs)
    way_on = f"It has them for {known}." if pairs else "Pass interactions=5 (--interactions 5) to explain."
    raise CPIError(f"This result has no effects for such a pair. {way_on}")


def drawn_pairs(result: Explanation) -> list[EffectsByLevel]:
    """List the curves of each pair, in one direction."""
    return list(result._effects_by_level.values())[::2]


def segments_frame(rows: Sequence[Sequence[Any]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=SEGMENT_COLUMNS).astype(dict.fromkeys(SEGMENT_COLUMNS[2:], float))


def interactions_frame(rows: Sequence[Sequence[Any]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=["feature", "other", "strength"]).astype({"strength": float})
