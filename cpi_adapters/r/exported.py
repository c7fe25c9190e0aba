"""Forests of randomForest, party and partykit, in the one layout that export.R gives them.

Nodes, features, levels and classes are numbered from 1 there, and a leaf's children are 0.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.r.advice import GET_SCRIPT
from cpi_adapters.r.jsonlite import TIME_UNITS, factor_levels, file_mentions, numbers, require_all_digits, vector
from cpi_adapters.r.wrapped import as_exported
from cpi_adapters.time_units import with_time_units

# Format 2 added randomForest's cutoffs and bias_line.
FORMAT_VERSION = 2
EXPORT = f'{GET_SCRIPT}\n  source("export.R"); cpi_export(forest, "forest.json", data)'
ABSENT_LEVELS = (
    "partykit sends a row to a random side of a split that never saw its level. Here it takes the likelier side."
)
BIAS_CORRECTED = "corr.bias rescales the forest's prediction but not its trees', so it plays no part here."
TREES_UNCORRECTED = "corr.bias rescales the forest's prediction, and plays no part where single trees are scored."
POOLED_CURVE = "party estimates one curve from the rows of all trees' leaves. This is the mean of the trees' curves."


class RandomForestAdapter:
    """R's randomForest, exported by the script that python -m cpi_adapters.r prints"""

    name = "randomForest"

    def accepts(self, model: Any) -> bool:
        return file_mentions(model, 'package":"randomForest', "ndbigtree")

    def load(self, model: Path, training: cpi.Training | None) -> cpi.Forest:
        return _read(model, lambda content: random_forest(content, training))


def random_forest(content: dict[str, Any], training: cpi.Training | None) -> cpi.Forest:
    export = _Export(content)
    classes = export.target.classes
    trees = [
        export.tree(tree, np.arange(1, len(classes) + 1) == numbers(tree["value"])[:, None] if classes else None)
        for tree in content["trees"]
    ]
    predicted = numbers(content["oob_prediction"])
    # At a split that gains nothing, or between neighbouring floats, randomForest may divide the rows otherwise
    # than its threshold does. Where no predictions were kept, the leaves must tell all.
    record = cpi.Record(
        leaf_rule="within" if classes else "mean",
        exact_share=0.5 if len(predicted) else 1 if classes else 2 / 3,
        oob_prediction=predicted if len(predicted) else None,
        y=export.y if classes else _exact_y(export.y, export.target, training),
    )
    if len(line := numbers(content.get("bias_line"))):
        intercept, slope = line
        trees = [tree.replace(raw_value=slope * tree.value / len(trees)) for tree in trees]
        return export.forest(trees, record, notes=[TREES_UNCORRECTED], link="identity", base_score=[intercept])
    if content["bias_corrected"]:
        return export.forest(trees, record, notes=[BIAS_CORRECTED], prediction_note=BIAS_CORRECTED)
    return export.forest(trees, record)


def _exact_y(kept: np.ndarray, target: cpi.Target, training: cpi.Training | None) -> np.ndarray | None:
    """randomForest keeps (y − mean) + mean, in which small values have lost digits. None if too many to know y by."""
    slack = 4 * np.finfo(float).eps * (abs(kept.mean()) + np.abs(kept))
    given = None if training is None else cpi.Outcome([target], training.y).values
    if given is not None and given.shape == kept.shape and (np.abs(given - kept) <= slack).all():
        return given
    with np.errstate(over="ignore"):
        is_sure = ((kept - slack).astype(np.float32) == (kept + slack).astype(np.float32)) | (kept == 0)
    return kept if is_sure.all() else None


class CforestAdapter:
    """The cforest of R's party and partykit, exported by the script that python -m cpi_adapters.r prints"""

    name = "cforest"

    def accepts(self, model: Any) -> bool:
        return file_mentions(model, 'package":"party', 'package":"partykit')

    def load(self, model: Path, training: cpi.Training | None) -> cpi.Forest:
        return _read(model, _cforest)


def _cforest(content: dict[str, Any]) -> cpi.Forest:
    export, trees = _Export(content), []
    # party stores no survival curves, but estimates them when it predicts.
    outcome = cpi.Outcome([export.target], export.y.T) if export.target.times else None
    for tree in content["trees"]:
        draws, leaves = numbers(tree["in_bag"]), numbers(tree["leaf_of_row"]).astype(np.intp) - 1
        n_nodes = len(vector(tree["ids"]))
        made = export.tree(
            tree,
            outcome.survival_curves(leaves, draws, n_nodes) if outcome else None,
            missing_left=numbers(tree["missing_left"]),
            weight=numbers(tree["weight"]),
            row_count=np.bincount(leaves[draws > 0], minlength=n_nodes),
            node_ids=numbers(tree["ids"]),
        )
        trees.append(made)
    notes = [ABSENT_LEVELS] if content.get("draws_sides") else []
    if outcome:
        record = cpi.Record(leaf_rule="kaplan_meier", y=export.y)
        return export.forest(trees, record, notes=notes, prediction_note=POOLED_CURVE)
    # party divides each tree's row weights by their sum in the leaf, so it predicts the mean of the trees.
    return export.forest(trees, cpi.Record(leaf_rule="mean", y=export.y), notes=notes)


def _read(path: Path, as_forest: Callable[[dict[str, Any]], cpi.Forest]) -> cpi.Forest:
    text = path.read_bytes()
    content = json.loads(text)
    if content.get("format") != "cpi-r-forest":
        raise cpi.InvalidModelError(f"jsonlite alone loses the names in a randomForest. {EXPORT}")
    if content["format_version"] not in range(1, FORMAT_VERSION + 1):
        raise cpi.InvalidModelError(f"{path} has the format {content['format_version']!r}. Upgrade cpi-engine.")
    forest = as_forest(content)
    values = [tree.threshold[~tree.is_leaf] for tree in forest.trees] + [numbers(column) for column in content["y"]]
    require_all_digits(path, text, np.concatenate(values), "cpi_export", asked_for_all=True)
    return as_exported(forest, content)


class _Export:
    def __init__(self, content: dict[str, Any]) -> None:
        self.features = [
            cpi.Feature(
                name=each["name"],
                categories=factor_levels(each["levels"]) or None,
                ordered=each["ordered"],
                refuses_missing=content["refuses_missing"],
            )
            for each in content["features"]
        ]
        self.has_levels = np.array([each.is_categorical for each in self.features])
        (name, *event), classes = (
            vector(content["target"]["names"]) or [None],
            factor_levels(content["target"]["classes"]),
        )
        self.y = np.array([numbers(column) for column in content["y"]]) - bool(classes)
        times = tuple(np.unique(self.y[0])) if event else None
        cutoffs = tuple(numbers(content.get("cutoffs")))
        self.target = cpi.Target(
            name=name,
            classes=classes or None,
            times=times,
            event=event[0] if event else None,
            cutoffs=cutoffs if len(set(cutoffs)) > 1 else None,
        )

    def tree(self, tree: dict[str, Any], value: np.ndarray | None, **more: Any) -> cpi.Tree:
        left, right, feature = (numbers(tree[key]) - 1 for key in ("left", "right", "feature"))
        point, sets = numbers(tree["threshold"]), zip(vector(tree["set_nodes"]), tree["sets"], strict=True)
        return cpi.Tree(
            left=left,
            right=right,
            feature=feature,
            threshold=np.where(self.has_levels[feature.astype(np.intp)], np.floor(point) - 1, point),
            left_categories={node - 1: [level - 1 for level in vector(levels)] for node, levels in sets},
            value=numbers(tree["value"]) if value is None else value,
            in_bag=draws if len(draws := numbers(tree["in_bag"])) else None,
            **more,
        )

    def forest(self, trees: list[cpi.Tree], record: cpi.Record, **more: Any) -> cpi.Forest:
        advice = "Fit it with keep.inbag = TRUE" if trees[0].in_bag is None else "Fit it on samples of the rows"
        return cpi.Forest(
            features=with_time_units(self.features, trees, TIME_UNITS),
            trees=trees,
            targets=[self.target],
            record=record,
            bag_advice=f"{advice} and export it again.",
            **more,
        )
