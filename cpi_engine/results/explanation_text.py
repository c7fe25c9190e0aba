"""An `Explanation` in words: its printed page, and the paragraph that says how it was made."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.inference import VERDICTS
from cpi_engine.results.display import (
    MAX_LISTED,
    TOP,
    Page,
    class_in_words,
    describe_quantity,
    format_cell,
    group_notes,
)
from cpi_engine.results.shares import NOTHING_TO_SHARE, SHARE_MEANING, as_percent, shares_in_words
from cpi_engine.text import listing, printable

MAX_MEMBERS, MAX_SHOWN_DIFFERING = 4, 8
MAX_SHOWN_SHARES, MAX_SHOWN_FAMILIES, MAX_SHOWN_FEATURES = 8, 10, 40
FAMILY_MEANING = (
    "family: a set of features, none of which is needed alone. Any one may be able to go, but not all of them."
)
REFERENCES = (
    "References: Debeer & Strobl (2020), BMC Bioinformatics 21, 307; Reyero Lobo, Neuvial & Thirion (2025), "
    "arXiv:2501.17520; Holm (1979), Scandinavian Journal of Statistics 6, 65; Apley & Zhu (2020), Journal of the Royal "
    "Statistical Society B 82, 1059"
)
TEST_REFERENCES = (
    "; Shah & Peters (2020), Annals of Statistics 48, 1514; Oster (2019), Journal of Business & Economic Statistics "
    "37, 187; Meinshausen (2008), Biometrika 95, 265."
)
# What a result's `test` did. Stored results keep their own text.
TESTS = {
    "covariance": (
        "One tested the covariance of y with the feature, and the other that with the model's own part for the "
        "feature. Both sides were first adjusted for the other features, by {regression} and by cross-fitted products "
        "and boosted trees, and an allowance was taken off for what these missed. Clusters of related features "
        "without a needed member were tested in the same way, from the top down, and all features together if nothing "
        "smaller passed."
    ),
    "direct and gain": (
        "One tested the covariance of y with the feature, after both were adjusted for the others by {regression} with "
        "smooth terms and cross-fitted predictions, less an allowance for what that missed. The other tested whether "
        "the model's own part for the feature improved on the best cross-fitted prediction without it. Clusters of "
        "related features without a needed member were tested in the same way, from the top down."
    ),
}
# The regression behind the direct test, and the loss behind `replaceable`.
BY_OUTCOME = {
    "rate": ("a Poisson regression on the exposure", "squared error"),
    "quantile": ("a quantile regression", "pinball loss"),
    "survival": ("a Cox regression", "default loss for survival"),
    "ranking": ("a regression within the queries", "default loss for rankings"),
}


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


def last_output(info: dict[str, Any]) -> str:
    classes = info["outputs"] if info["task"] == "classification" else ()
    return class_in_words(info["outputs"][-1], info["targets"][0], classes)


def decisions(info: dict[str, Any]) -> str | None:
    """Say which decisions count, unless these are for the most probable class."""
    if info.get("cutoff"):
        return f"Decisions are for {last_output(info)!r} above a probability of {info['cutoff']:g}."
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


def members_named(members: Sequence[str], n_features: int, most: int = 2 * MAX_LISTED) -> str:
    """List a family's members, or up to the `most` of them. A long list of all features would say nothing."""
    if len(members) == n_features > MAX_MEMBERS:
        return f"all {n_features} features"
    return listing(members, most, str)


def explanation_page(
    table: pd.DataFrame,
    families: pd.DataFrame,
    info: dict[str, Any],
    groups: Mapping[str, Sequence[str]],
    stand_ins: Mapping[str, Sequence[str]],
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
    shown = _first_rows(table).drop(columns=["gain", "p_value"])
    if len(shown) < len(table):
        counts = ", ".join(f"{n} {word}" for word, n in table["verdict"].drop(shown.index).value_counts().items())
        meanings.insert(0, f"{len(table) - len(shown)} more features are in to_frame() (--format csv): {counts}.")
    shown["verdict"] = shown["verdict"].where(shown["verdict"].notna(), "-")
    numbers = shown.columns.drop("verdict")
    shown[numbers] = shown[numbers].map(_rounded)
    tables = {"": shown}
    if len(families) > MAX_SHOWN_FAMILIES:
        meanings.append(f"{len(families) - MAX_SHOWN_FAMILIES} more families are in `families` (--format json).")
        families = families[:MAX_SHOWN_FAMILIES]
    if not families.empty:
        names = pd.Index(
            [members_named(members, len(table), MAX_MEMBERS) for members in families["members"]], name="family"
        )
        tables["At least one of these is needed:"] = families.drop(columns="members").set_axis(names).map(_rounded)
        meanings += [
            f"The family of {members[0]} is {listing(members, MAX_LISTED, str)}."
            for members in families["members"]
            if MAX_MEMBERS < len(members) < len(table)
        ]
    return Page(heading, tables, [*meanings, *info["notes"]], info["warnings"])


def relevance(table: pd.DataFrame) -> pd.Series:
    """Rank what is needed highest, and then what the model relies on most, however replaceable it is."""
    return table[["importance", "marginal"]].max(axis=1).rank() + len(table) * (table["verdict"] == "needed")


def _first_rows(table: pd.DataFrame) -> pd.DataFrame:
    if len(table) <= MAX_SHOWN_FEATURES:
        return table
    return table[table.index.isin(relevance(table).nlargest(TOP).index)]


def with_shares(page: Page, shares: pd.DataFrame, info: dict[str, Any]) -> Page:
    """Open the page with what carries the model. A result of an earlier format has no shares."""
    if shares.empty:
        return page._replace(heading=f"{page.heading}\n{NOTHING_TO_SHARE}") if "share_loss" in info else page
    shown = shares if len(shares) <= MAX_SHOWN_SHARES else shares[: MAX_SHOWN_SHARES - 1]
    carrying = shares_in_words(shown, info["alpha"])
    if len(others := shares[len(shown) :]):
        carrying.loc[f"{len(others)} more"] = as_percent(others["share"].sum()), ""
    tables = {"What carries the model:": carrying}
    tables |= {title or "What each feature adds to the others:": table for title, table in page.tables.items()}
    groups = group_notes({str(name): members for name, members in shown["members"].items()})
    notes = [f"share: {SHARE_MEANING}", *(note for note in groups if note not in page.notes), *page.notes]
    leak = info.get("possible_leak")
    return Page(page.heading, tables, notes, [*page.warnings, *([f"Possible leak. {leak}"] if leak else [])])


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
            shown = by_segment(segments, "importance").loc[differing[:MAX_SHOWN_DIFFERING]].T.map(_rounded)
            tables["The importance differs for these:"] = shown.set_axis(
                pd.Index(map(str, shown.index), name=info["by"])
            )
        elif segments["p_differs"].notna().any():
            meanings.append(f"No feature's importance is shown to differ by {info['by']}.")
    if not interactions.empty:
        tables["The pairs that interact most:"] = interactions.set_index("feature").round(3)
        meanings.append(f"strength: {strength_meaning(info)}")
    return page._replace(tables=tables, notes=[*meanings, *page.notes])


def methods_paragraph(
    info: dict[str, Any], n_features: int, groups: Mapping[str, Sequence[str]], families: Sequence[Sequence[str]]
) -> str:
    what = f"{n_features} features{f' ({len(groups)} of them groups of columns)' if groups else ''}"
    curves = "products" if info.get("test") == "covariance" else "regression splines"
    models = f"cross-fitted linear models, {curves} and boosted trees"
    versions = ", ".join(f"{name} {version}" for name, version in info["versions"].items())
    sentences = [
        f"We measured which features the prediction of {info['model']}{predicted_quantiles(info)} needs, for "
        f"{what}, on {scored_rows(info)}.",
        f"There the model had {performance(info)}.",
        f"Each row's value of a feature was exchanged for {info['n_donors']} values that fit its other features, as "
        f"judged by {f'cross-fitted copies of {own}' if (own := info['score_model']) else models}.",
        f"The importance is the mean {change_in_loss(info)[0].lower()}{change_in_loss(info)[1:]} (conditional "
        f"permutation importance), with a {100 * (1 - info['alpha']):g}% interval.",
        *filter(None, [decisions(info)]),
        *_test(info),
        *(f"At least one of {members_named(members, n_features)} is needed." for members in families),
        *_shares(info),
        *_segments_and_pairs(info),
        *_rows(info),
        "Effects are accumulated local effects. All results describe this model on these rows, and not causes.",
        *info["notes"],
        *(f"Warning: {warning}" for warning in info["warnings"]),
        f"Software: {versions}; random_state {info['random_state']}.",
        REFERENCES + (TEST_REFERENCES if info.get("test") else "."),
    ]
    return printable(" ".join(sentences))


def _test(info: dict[str, Any]) -> Iterator[str]:
    if info.get("test"):
        regression, loss = BY_OUTCOME.get(info.get("outcome", ""), ("a generalized linear model", "squared error"))
        yield (
            "A feature was called needed if it added to the other features and the model took that from it. Two tests "
            f"shared the level. {TESTS[info['test']].format(regression=regression)} With Holm's correction, the "
            "chance of any false claim of "
            f"need, for a feature or a cluster, is at most {info['alpha']:g}, as far as the adjustments are accurate; "
            "their allowances are empirical. A feature was called replaceable if exchanging it freely raised the "
            f"{loss}, the others made up for at least three quarters of that, and the upper bound of the rest "
            "was at most a quarter of the model's advantage over the best constant."
        )
    elif info["task"] != "survival":  # a result of format 1
        yield (
            "A feature was called needed if the part of the prediction that rests on it alone lowered the squared "
            "error of the best cross-fitted prediction from the other features by more than a safety margin, in a "
            f"one-sided test at level {info['alpha']:g} with Holm's correction. It was called replaceable if "
            "exchanging it freely raised the squared error, at the same level, and the other features made up for at "
            "least three quarters of that."
        )


def _shares(info: dict[str, Any]) -> Iterator[str]:
    if "share_loss" in info:
        yield (
            f"Shares are Shapley values of the fall in {describe_quantity({'loss': info['share_loss']})} from another "
            "row's prediction to the row's own, for groups of related columns that were found without y (Covert, "
            "Lundberg & Lee 2020; Jullum, Redelmeier & Aas 2021). Dependence between the groups is not allowed for."
        )


def _segments_and_pairs(info: dict[str, Any]) -> Iterator[str]:
    if info.get("by"):
        yield (
            f"The importance in each {info['by']} is the mean over its rows. Each was held against the rest, with "
            "Bonferroni's correction over them and Holm's over the features."
        )
    if info.get("interaction_scale"):
        yield f"The strength of an interaction is {strength_meaning(info)}"


def _rows(info: dict[str, Any]) -> Iterator[str]:
    sets = [f"{info['n_clusters']} clusters"] if info["n_clusters"] else []
    if info["ordered"]:
        sets.append("blocks of time")
    if sets and info["rows"] == "held_out":
        yield f"Standard errors were taken over {' and '.join(sets)}. That the model saw none of them was not checked."
    elif sets:
        yield f"Folds kept {' and '.join(sets)} apart, and standard errors were taken over them."
    else:
        yield "Rows were taken to be independent" + (
            ", but for what is noted below." if info.get("test") and (info["notes"] or info["warnings"]) else "."
        )
    if info["rows"] != "held_out":
        which = " of the importances and gains" if info.get("test") else ""
        yield f"Since the rows also trained one another's models, standard errors{which} were multiplied by √2."
