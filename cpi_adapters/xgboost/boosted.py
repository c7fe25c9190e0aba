"""XGBoost's boosted trees."""

from pathlib import Path
from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.gradient_trees.rows import read_boosted_target
from cpi_adapters.lineage import unsupported
from cpi_adapters.xgboost.document import JsonModel, flattened
from cpi_adapters.xgboost.features import Labels, label_notes, possible_features
from cpi_adapters.xgboost.links import QUANTILE, RAW_LOGIT, SQUARED, Link, base_margin, has_two_classes, link_of
from cpi_adapters.xgboost.source import rounds_used, wrapper_kind

STOPPED_EARLY = (
    "The file stores a best iteration, so the first {} of its {} rounds are used, as XGBoost's wrappers do. "
    'For all of them, as a Booster does, pass rounds="all" to load_forest (--option rounds=all).'
)
FROM_LOGITS = "XGBoost's binary:logitraw predicts logits. They were turned into class probabilities."


def load_boosted(
    model: Any, parsed: JsonModel, training: cpi.Training | None, missing: float, rounds: str | None, labels: Labels
) -> cpi.Forest:
    objective = parsed.learner["objective"]["name"]
    two_classes = has_two_classes(objective, wrapper_kind(model, parsed.attributes))
    link = _link(objective, two_classes)
    if objective == QUANTILE and parsed.n_scores > 1 and parsed.version >= (3, 4):
        raise unsupported("From 3.4, XGBoost sorts each row's quantiles after it has summed their trees.")
    if link == "softmax":
        targets = [read_boosted_target(parsed.n_scores, model, training)]
    else:
        targets = [read_boosted_target(2 if two_classes else None, model, training)] * parsed.n_scores

    ends, start = parsed.round_ends(), base_margin(objective, parsed.base_score, parsed.version)
    counts = _row_counts(parsed, objective, link, np.asarray(start))
    n_rounds = rounds_used(model, parsed.attributes, len(ends), rounds)
    trees = [
        cpi.Tree(
            **tree.structure(),
            value=parsed.summands(index),
            outputs=parsed.scores_of(index),
            row_count=counts[index],
        )
        for index, tree in enumerate(parsed.trees[: ends[n_rounds - 1]])
    ]

    features = next(possible_features(parsed, training, missing, labels))
    notes = label_notes(parsed, features) if training is None else []
    if isinstance(model, Path) and rounds is None and n_rounds < len(ends):
        notes.append(STOPPED_EARLY.format(n_rounds, len(ends)))
    if objective == RAW_LOGIT and two_classes:
        notes.append(FROM_LOGITS)
    return cpi.Forest(features=features, trees=trees, targets=targets, link=link, base_score=start, notes=notes)


def _link(objective: str, two_classes: bool) -> Link:
    link = "identity" if objective == RAW_LOGIT and not two_classes else link_of(objective)
    if link is None:
        raise unsupported(f"XGBoost's objective {objective!r} predicts neither a mean nor class probabilities.")
    if two_classes and link != "logistic":
        raise unsupported(f"This XGBoost classifier has the objective {objective!r}, which gives no probabilities.")
    return link


def _row_counts(model: JsonModel, objective: str, link: Link, start: np.ndarray) -> list[np.ndarray | None]:
    """Covers count rows only where all rows have one hessian and no weight. For classes that is in the first round."""
    from scipy.special import expit, softmax

    hessians = np.full(len(model.trees), np.nan)
    if objective in (SQUARED, QUANTILE, "reg:absoluteerror"):
        hessians[:] = [tree.width for tree in model.trees]
    elif link in ("logistic", "softmax"):
        shares = expit(start) if link == "logistic" else softmax(start)
        by_score = shares * (1 - shares) * (1 if link == "logistic" else 2)
        for index in range(model.round_ends()[0]):
            hessians[index] = by_score[list(model.scores_of(index))].sum()
    known = np.flatnonzero(hessians > 0).tolist()
    counts = {index: cover / hessians[index] for index in known if (cover := model.trees[index].cover) is not None}
    unweighted = float(flattened(model.learner["objective"]).get("scale_pos_weight", 1)) == 1
    whole = unweighted and all(np.allclose(each, each.round(), rtol=1e-6, atol=1e-3) for each in counts.values())
    return [counts[index].round() if whole and index in counts else None for index in range(len(model.trees))]
