"""The paragraph that says how an `Explanation` was made."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cpi_engine.results.explanation_text import (
    change_in_loss,
    decisions,
    members_named,
    performance,
    predicted_quantiles,
    scored_rows,
    strength_meaning,
)
from cpi_engine.text import printable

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
