"""From an XGBoost model to a forest."""

import json
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.gradient_trees.leaves import SHARES, leaf_fields, wants_shares, with_shares, with_training
from cpi_adapters.gradient_trees.rows import WAYS_OUT, Rows, UnverifiedBagsError, read_boosted_target, read_target
from cpi_adapters.lineage import descends_from, unsupported
from cpi_adapters.xgboost.bags import BagSearch, Covers
from cpi_adapters.xgboost.document import UBJSON_START, JsonModel, flattened, read_document
from cpi_adapters.xgboost.features import Labels, label_notes, possible_features
from cpi_adapters.xgboost.links import QUANTILE, RAW_LOGIT, SQUARED, Link, base_margin, has_two_classes, link_of
from cpi_adapters.xgboost.native import Native
from cpi_adapters.xgboost.objective import Gains, XGBoostObjective
from cpi_adapters.xgboost.source import booster_of, missing_value, rounds_used, wrapper_kind

NO_SAMPLING = "It was fitted with subsample=1: refit with a subsample below 1."
NEEDS_DATA = "They are replayed from the training data: pass it to load_forest, or to cpi convert --data."
SHRUNK = (
    "The learning rate is {0:.2g}, so the model goes only {0:.0%} of the way from its start to its leaves' means, and "
    "importances shrink with that. For a random forest, refit with learning_rate=1."
)
DEFAULT_RATE = 0.3
USUAL_PENALTIES = (1e-5, 1.0, 0.0)
STOPPED_EARLY = (
    "The file stores a best iteration, so the first {} of its {} rounds are used, as XGBoost's wrappers do. "
    'For all of them, as a Booster does, pass rounds="all" to load_forest (--option rounds=all).'
)
FROM_LOGITS = "XGBoost's binary:logitraw predicts logits. They were turned into class probabilities."


class XGBoostAdapter:
    """XGBoost's boosted trees and random forests, live or as JSON or UBJ"""

    name = "xgboost"

    def accepts(self, model: Any) -> bool:
        if isinstance(model, Path) and model.is_file():
            with model.open("rb") as file:
                start = file.read(100)
            return b"{" in start[:16] and (b'"learner"' in start or start.startswith(UBJSON_START + b"\7learner"))
        return descends_from(model, "xgboost", "Booster", "XGBModel")

    def load(
        self,
        model: Any,
        training: cpi.Training | None,
        *,
        seed: int | None = None,
        missing: float | None = None,
        leaves: str = SHARES,
        rounds: str | None = None,
        labels: Labels | None = None,
        in_bag: np.ndarray | None = None,
    ) -> cpi.Forest:
        if not isinstance(seed, Integral | None):
            raise cpi.CPIError(f"seed must be a whole number, not {seed!r}.")
        parsed, settings = _parse(model)
        missing = missing_value(model, parsed.attributes, missing)
        if not parsed.is_forest:
            return load_boosted(model, parsed, training, missing, rounds, labels or {})
        objective, indices = XGBoostObjective(parsed), range(len(parsed.trees))
        targets = [read_target(objective.n_classes, model, training)] * objective.n_targets
        steps, counts = [objective.steps(index) for index in indices], objective.row_counts()
        trees = [
            cpi.Tree(
                **parsed.trees[index].structure(),
                **leaf_fields(objective.native(index), steps[index].outputs, targets),
                row_count=counts and counts[index],
                raw_value=parsed.summands(index),
                raw_outputs=parsed.scores_of(index),
            )
            for index in indices
        ]
        shares = wants_shares(leaves, targets)
        for features in possible_features(parsed, training, missing, labels or {}):
            native = cpi.Forest(
                features=features,
                trees=trees,
                targets=targets,
                bag_advice=NEEDS_DATA,
                link=link_of(objective.name),
                base_score=base_margin(objective.name, parsed.base_score, parsed.version),
                notes=[] if shares else _rate_notes(model, parsed, settings),
            )
            if training is None:
                native = native.replace(notes=[*native.notes, *label_notes(parsed, features)])
                return with_shares(native, steps, objective.inverted(_penalties(settings))) if shares else native
            rows = Rows(native, training)
            covers = _covers(parsed, objective, rows)
            if all(each.can_be_filled() for each in covers):
                break

        bags = _bags(model, parsed, settings, covers, seed) if in_bag is None else rows.checked_masks(in_bag)
        if not all(each.fit(bag) for each, bag in zip(covers, bags, strict=True)):
            raise UnverifiedBagsError("The given bags do not reproduce the trees' covers on these rows and weights.")
        weights = objective.row_weights(rows.y, rows.weight)
        return with_training(
            native.replace(bag_advice=NO_SAMPLING),
            steps,
            rows,
            bags,
            [weights[output_group] for output_group in parsed.output_groups],
            shares=shares,
            must_follow=objective.plain_steps and _has_plain_steps(parsed, settings),
            on_scale=partial(objective.on_scale, _penalties(settings)),
        )

    def native_leaves(self, model: Any, X: Any, missing: float | None = None, rounds: str | None = None) -> Any:
        return Native(model, missing, rounds).leaves(X)

    def native_predict(self, model: Any, X: Any, missing: float | None = None, rounds: str | None = None) -> Any:
        return Native(model, missing, rounds).predict(X)


def _parse(model: Any) -> tuple[JsonModel, dict[str, str]]:
    """The model, and the settings that it claims. A booster that was once saved claims mere defaults."""
    if isinstance(model, Path):
        return JsonModel(read_document(model.read_bytes())), {}
    booster = booster_of(model)
    return JsonModel(read_document(bytes(booster.save_raw("ubj")))), flattened(json.loads(booster.save_config()))


def _penalties(settings: dict[str, str]) -> list[float]:
    return [*([float(settings["lambda"])] if "lambda" in settings else []), *USUAL_PENALTIES]


def _rate_notes(model: Any, parsed: JsonModel, settings: dict[str, str]) -> list[str]:
    """Files lose the learning rate, but the gains tell it. Where they do not, a wrapper still knows it."""
    plain = (gains for penalty in _penalties(settings) if (gains := Gains(parsed.trees, penalty)).prove_plain_steps)
    stated = (getattr(model, "learning_rate", 1) or DEFAULT_RATE) if not isinstance(model, Path) else 1
    rate = next((gains.rate * parsed.n_parallel_trees for gains in plain), stated)
    return [SHRUNK.format(rate)] if abs(rate - 1) > 0.01 else []


def _has_plain_steps(model: JsonModel, settings: dict[str, str]) -> bool:
    """The gains must prove it, since the settings may be mere defaults."""
    distorting = float(settings.get("alpha", 0)) or float(settings.get("max_delta_step", 0))
    if distorting or settings.get("monotone_constraints", "").strip("()0, "):
        return False
    return any(Gains(model.trees, penalty).prove_plain_steps for penalty in _penalties(settings))


def _covers(model: JsonModel, objective: XGBoostObjective, rows: Rows) -> list[Covers]:
    if any(tree.cover is None for tree in model.trees):
        raise cpi.InBagError(
            "Before XGBoost 3.2, multi_output_tree stores no counts by which bags could be verified. Refit, or "
            'score rows that the model never saw with rows="held_out" (--held-out).'
        )
    masses = np.array(objective.row_weights(rows.y, rows.weight)) * objective.hessians(rows.y, rows.weight)
    by_output_group = masses if model.trees[0].width == 1 else masses.sum(axis=0, keepdims=True)
    return [
        Covers(nodes, by_output_group[output_group], tree.cover * tree.is_leaf)
        for nodes, output_group, tree in zip(rows.nodes, model.output_groups, model.trees, strict=True)
    ]


def _bags(
    model: Any, parsed: JsonModel, settings: dict[str, str], covers: list[Covers], seed: int | None
) -> list[np.ndarray]:
    every_row = np.ones(len(covers[0].nodes), bool)
    if all(each.fit(every_row) for each in covers):
        return [every_row] * len(covers)
    if settings.get("sampling_method") == "gradient_based" or "cuda" in settings.get("device", ""):
        raise cpi.InBagError(f"Gradient-based sampling and that of a GPU cannot be replayed. Refit without, {WAYS_OUT}")
    if all(each.can_be_filled() for each in covers):
        stated = [
            seed,
            settings.get("seed"),
            getattr(model, "random_state", parsed.wrapper_settings.get("random_state")),
            0,
        ]
        seeds = [int(each) for each in stated if isinstance(each, Integral | str)]
        rates = [float(rate) for rate in (settings.get("subsample"), getattr(model, "subsample", None)) if rate]
        search = BagSearch(parsed, covers, rates)
        # seed_per_iteration multiplies the seed.
        found = (
            search.with_stated(dict.fromkeys([*seeds, *(127 * each for each in seeds)])) or search.with_small_seeds()
        )
        if found is not None:
            return found
    raise UnverifiedBagsError(
        "No bags were found that reproduce the trees' covers. X and y must be the training data in its original order, "
        "not shuffled or filtered. If they are, load_forest needs what the model has lost: a large seed= (--option "
        f"seed=N), the fit_weight= (--fit-weight) or the missing= value (--option missing=N). Otherwise {WAYS_OUT}"
    )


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
