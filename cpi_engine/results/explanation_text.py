"""An `Explanation` in words."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.inference import VERDICTS
from cpi_engine.results.display import Page, describe_quantity, format_cell, group_notes
from cpi_engine.text import listing, printable

MOST_MEMBERS, MOST_SHOWN_DIFFERING = 4, 8
FAMILY_MEANING = (
    "family: a set of features, none of which is needed alone. Any one may be able to go, but not all of them."
)


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def scored_rows(info: dict[str, Any]) -> str:
    rows = f"{info['n_rows']:,} {'weighted ' if info['weighted'] else ''}"
    sets = "queries" if info["task"] == "ranking" else "clusters"
    kind = f"rows of {info['n_clusters']:,} {sets}" if info["n_clusters"] else "rows"
    kind += " in time" if info["ordered"] else ""
    kind += f" with {info['n_events']:,} events" if "n_events" in info else ""
    kind += f" with their {info['offset']}" if info.get("offset") else ""
    if info["rows"] == "cv":
        return f"{rows}{kind}, cross-validated in {info['n_folds']} folds"
    return f"{rows}{'out-of-bag' if info['rows'] == 'oob' else 'held-out'} {kind}"


def predicted_quantiles(info: dict[str, Any]) -> str:
    levels = list(dict.fromkeys(info.get("quantiles", ())))
    return f" (quantile{'s' * (len(levels) > 1)} {', '.join(f'{level:g}' for level in levels)})" if levels else ""


def decisions(info: dict[str, Any]) -> str | None:
    """Say which decisions count, unless these are for the most probable class."""
    if info.get("cutoff"):
        return f"Decisions are for {info['outputs'][-1]!r} above a probability of {info['cutoff']:g}."
    return (
        "Decisions are the model's own, and not always the most probable class." if info.get("own_decisions") else None
    )


def change_in_loss(info: dict[str, Any]) -> str:
    return f"{'Fall' if info['is_negated_score'] else 'Rise'} in {describe_quantity(info)}"


def performance(info: dict[str, Any]) -> str:
    sign = -1 if info["is_negated_score"] else 1
    own, constant = (format_cell(sign * _number(info[name])) for name in ("model_loss", "constant_loss"))
    return f"{describe_quantity(info)} {own} (best constant: {constant})"


def _number(value: float | None) -> float:
    return np.nan if value is None else float(value)


def members_named(members: Sequence[str], n_features: int, most: int | None = None) -> str:
    """List a family's members, or up to the `most` of them. A long list of all features would say nothing."""
    if len(members) == n_features > MOST_MEMBERS:
        return f"all {n_features} features"
    return listing(members, most or len(members), str)


def explanation_page(
    table: pd.DataFrame,
    families: pd.DataFrame,
    info: dict[str, Any],
    groups: Mapping[str, Sequence[str]],
    stand_ins: Mapping[str, Sequence[str]],
    warnings: bool,
) -> Page:
    heading = f"{printable(info['model'])}{predicted_quantiles(info)} on {scored_rows(info)}: {performance(info)}"
    meanings = [
        f"importance: the {change_in_loss(info)[0].lower()}{change_in_loss(info)[1:]} when the feature is exchanged "
        f"given the others, with its {100 * (1 - info['alpha']):g}% interval. marginal: when it is exchanged freely.",
        *(f"{word}: {meaning}" for word, meaning in VERDICTS.items() if word in set(table["verdict"])),
    ]
    meanings += filter(None, [decisions(info)])
    replaced = [f"{name} by {', '.join(others[:3])}" for name, others in stand_ins.items() if others]
    if replaced:
        meanings.append(f"Can be replaced: {listing(replaced, 12, str, '; ')}.")
    if stand_ins and not groups and families.empty:
        meanings.append('To judge features that stand in for each other together, pass groups="auto" (--auto-groups).')
    if not families.empty:
        meanings.append(FAMILY_MEANING)
    meanings += group_notes(groups)
    shown = table.drop(columns=["gain", "p_value"]).assign(
        verdict=table["verdict"].where(table["verdict"].notna(), "-")
    )
    numbers = shown.columns.drop("verdict")
    shown[numbers] = shown[numbers].map(_rounded)
    tables = {"": shown}
    if not families.empty:
        names = pd.Index(
            [members_named(members, len(table), MOST_MEMBERS) for members in families["members"]], name="family"
        )
        tables["At least one of these is needed:"] = families.drop(columns="members").set_axis(names).map(_rounded)
        meanings += [
            f"The family of {members[0]} is {', '.join(members)}."
            for members in families["members"]
            if MOST_MEMBERS < len(members) < len(table)
        ]
    return Page(heading, tables, [*meanings, *info["notes"], *(info["warnings"] if warnings else [])])


def differing_features(segments: pd.DataFrame, alpha: float) -> list[str]:
    """Name the features whose importance differs between the segments, the clearest first."""
    p_values = segments.groupby("feature", sort=False)["p_differs"].first().sort_values(kind="stable")
    return p_values.index[p_values < alpha].tolist()


def by_segment(segments: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return one column of the segments as features by segments, both in their own order."""
    features = pd.Index(segments["feature"].unique(), name="feature")
    values = segments[column].to_numpy().reshape(-1, len(features)).T
    return pd.DataFrame(values, features, segments["segment"][:: len(features)].tolist())


def strength_meaning(info: dict[str, Any]) -> str:
    scale = "prediction" if info["interaction_scale"] == "prediction" else f"prediction's {info['interaction_scale']}"
    return f"the share of the variance of the {scale} that two features make together, beyond what each does alone."


def with_segments_and_pairs(
    page: Page, segments: pd.DataFrame, interactions: pd.DataFrame, info: dict[str, Any]
) -> Page:
    tables, meanings = dict(page.tables), []
    if not segments.empty:
        differing = differing_features(segments, info["alpha"])
        if differing:
            shown = by_segment(segments, "importance").loc[differing[:MOST_SHOWN_DIFFERING]].T.map(_rounded)
            tables["The importance differs for these:"] = shown.set_axis(
                pd.Index(map(str, shown.index), name=info["by"])
            )
        elif segments["p_differs"].notna().any():
            meanings.append(f"No feature's importance is shown to differ by {info['by']}.")
    if not interactions.empty:
        tables["The pairs that interact most:"] = interactions.set_index("feature").round(3)
        meanings.append(f"strength: {strength_meaning(info)}")
    return Page(page.heading, tables, [*meanings, *page.notes])
