"""Whether rows, in the order given, reproduce what the model recorded of its training data."""

from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data import Sample
from cpi_engine.schema import BinnedTree, Forest, Record, digest
from cpi_engine.verify.leaves import LeafContents, in_bag_rows
from cpi_engine.verify.relation import Related, Relation, TreeRelation, tree_relation

CURVE_RULES = ("kaplan_meier", "nelson_aalen")


class Match(Enum):
    EXACT = "exact"
    LOOSE = "loose"  # nothing contradicts the record, but it could not have shown a small change in y
    UNCONFIRMED = "unconfirmed"  # nor could it have shown a shuffled y
    X_DIFFERS = "X differs"
    Y_DIFFERS = "y differs"


@dataclass
class TreeFit:
    """Says how well one tree fits the rows. The first three fields are shares of its leaves."""

    counts_fit: float
    means_fit: float = 0.0
    ranges_fit: float = 1.0
    relation: TreeRelation | None = None
    oob_values: Floats | None = None


class RecordCheck:
    """This check takes each tree's evidence in turn. The forest's bags must be known and have the sample's length."""

    def __init__(self, forest: Forest, sample: Sample) -> None:
        self.forest = forest
        self.sample = sample
        self.record = forest.record
        lenient = not self.record.exact_with_missing and sample.columns.has_missing
        self.needed = min(self.record.exact_share, 0.5 if lenient else 1.0)
        self.must_be_means = self.record.leaf_rule in ("mean", *CURVE_RULES) and self.record.weights_known
        self.relation: Relation | None = None
        self.seen: list[TreeFit] = []
        self.oob_total = np.zeros(np.shape(np.asarray(self.record.oob_prediction)))

    def add(self, evidence: TreeFit) -> None:
        if evidence.oob_values is not None:
            self.oob_total += evidence.oob_values
        if evidence.relation is not None:
            self.relation = self.relation or Relation(self.sample.outcome.by_output)
            self.relation.add(evidence.relation)
        self.seen.append(replace(evidence, oob_values=None, relation=None))

    def contradicts(self, evidence: TreeFit) -> bool:
        """Return whether this one tree is enough to refuse the rows."""
        return self.needed == 1 and (evidence.counts_fit < 1 or (self.must_be_means and evidence.means_fit < 1))

    def conclusion(self) -> Match:
        record = self.record
        sample = self.sample
        counts_fit, means_fit, ranges_fit = np.mean(
            [(tree.counts_fit, tree.means_fit, tree.ranges_fit) for tree in self.seen], axis=0
        )
        if counts_fit < self.needed or not _predictions_fit(self.forest, self.oob_total):
            return Match.X_DIFFERS
        other_y = record.y_digest is not None and record.y_digest != digest(sample.y)
        if other_y and self.needed < 1:
            return Match.Y_DIFFERS
        if means_fit >= self.needed or self.must_be_means:
            return Match.EXACT if means_fit >= self.needed else Match.Y_DIFFERS
        if record.y_digest is not None:
            return Match.Y_DIFFERS if other_y else Match.EXACT
        related = self.relation.conclusion() if self.relation else Related.YES
        if ranges_fit < self.needed or related is Related.NO:
            return Match.Y_DIFFERS
        if record.oob_loss is None or record.oob_prediction is None:
            return Match.LOOSE if related is Related.YES else Match.UNCONFIRMED
        return Match.EXACT if _loss_fits(record.oob_prediction, record.oob_loss, sample) else Match.Y_DIFFERS


def match_with_record(forest: Forest, sample: Sample) -> Match:
    check = RecordCheck(forest, sample)
    for tree in forest.trees:
        evidence = examine(forest.record, sample, BinnedTree(tree, sample.columns))
        if check.needed == 1 and evidence.counts_fit < 1:
            return Match.X_DIFFERS
        check.add(evidence)
    return check.conclusion()


def examine(record: Record, sample: Sample, binned: BinnedTree) -> TreeFit:
    """Compare one tree's leaves with the rows of its bag."""
    tree = binned.tree
    assert tree.in_bag is not None
    rows, nodes, weights = in_bag_rows(binned, record.fit_weight)
    bag = LeafContents(binned, sample, rows, nodes)
    evidence = TreeFit(_share(_counts_fit(bag, weights, record.weights_known)))
    if sample.is_survival:
        evidence.means_fit = _share(_curves_fit(bag, binned.leaves, weights, sample, record.leaf_rule))
        return evidence
    if record.leaf_rule == "mean":
        evidence.means_fit = _share(_means_fit(bag, weights, sample))
    if record.y_digest is None and (record.leaf_rule != "mean" or not record.weights_known):
        evidence.relation = tree_relation(binned, bag, weights)
        if record.leaf_rule != "unknown":
            evidence.ranges_fit = _share(bag.support() > 0)
        if record.leaf_rule == "vote" and not _votes_fit(bag, weights):
            evidence.ranges_fit = 0.0
    if record.oob_prediction is not None:
        rows = np.flatnonzero(tree.in_bag == 0)
        evidence.oob_values = np.zeros(record.oob_prediction.shape)
        evidence.oob_values[rows[:, None], bag.outputs] = tree.value[binned.leaves[rows]]
    return evidence


def leaves_fit(bag: LeafContents, weights: Floats, record: Record, sample: Sample) -> Bools:
    """Return whether each leaf fits its rows, as far as single leaves can tell."""
    fit = _counts_fit(bag, weights, record.weights_known)
    return fit & _means_fit(bag, weights, sample) if record.leaf_rule == "mean" and record.weights_known else fit


def _share(fits: Bools) -> float:
    return float(np.count_nonzero(fits) / len(fits))


def _counts_fit(bag: LeafContents, weights: Floats, weights_known: bool) -> Bools:
    if bag.tree.row_count is None and bag.tree.weight is not None and weights_known:
        recorded = bag.tree.weight[bag.leaf_nodes]
        observed = bag.total(weights)
        return np.isclose(recorded * observed.sum(), observed * recorded.sum(), rtol=1e-5, atol=0)
    if bag.tree.row_count is None:
        return bag.counts > 0
    # Libraries differ on whether a row of weight 0 counts.
    counts = bag.tree.row_count[bag.leaf_nodes]
    fewest = 0 if not weights_known else bag.counts if weights.all() else bag.total(weights > 0)
    return (counts <= bag.counts) & (counts >= fewest)


def _means_fit(bag: LeafContents, weights: Floats, sample: Sample) -> Bools:
    sums = bag.totals(bag.outcomes * weights)
    sizes = bag.total(weights)
    weightless = (sizes == 0) & (bag.counts > 0)
    one_set_of_classes = len(sample.targets) == 1 and len(bag.outputs) > 1
    with np.errstate(invalid="ignore", divide="ignore"):
        if one_set_of_classes and bag.tree.weight is not None:
            # Class weights, which may differ by tree, show in each class's recorded total.
            recorded = (bag.values * bag.tree.weight[bag.leaf_nodes]).sum(axis=1, keepdims=True)
            sums = np.where(sums > 0, sums * recorded / sums.sum(axis=1, keepdims=True), 0)
            sizes = sums.sum(axis=0)
        close = (np.abs(sums / sizes - bag.values) <= bag.tolerance).all(axis=0)
    return close | weightless


def _curves_fit(bag: LeafContents, leaves: Ints, weights: Floats, sample: Sample, rule: str) -> Bools:
    by_row = np.zeros(sample.n_rows)
    by_row[bag.rows] = weights
    groups = np.searchsorted(bag.leaf_nodes, leaves)
    curves = sample.outcome.survival_curves(groups, by_row, len(bag.leaf_nodes), nelson_aalen=rule == "nelson_aalen")
    return np.abs(curves - bag.values.T).max(axis=1) <= 1e-6


def _votes_fit(bag: LeafContents, weights: Floats) -> bool:
    """Return whether some class weights make every vote a majority, as far as pairs of classes can tell."""
    counts = bag.totals(bag.outcomes * weights)
    votes = bag.values.argmax(axis=0)
    ratios = counts / np.maximum(counts[votes, np.arange(len(votes))], 1e-100)
    min_advantage = np.zeros((len(counts), len(counts)))
    np.maximum.at(min_advantage, votes, ratios.T)
    return bool((min_advantage * min_advantage.T <= 1 + 1e-9).all())


def _predictions_fit(forest: Forest, oob_total: Floats) -> bool:
    recorded = forest.record.oob_prediction
    if recorded is None or forest.in_bag is None:
        return True
    n_trees = (~forest.in_bag).sum(axis=0)
    known = ~np.isnan(recorded).any(axis=1) & (n_trees > 0)
    means = oob_total[known] / n_trees[known, None]
    recorded = recorded[known]
    if forest.record.leaf_rule == "vote":  # a tie may have gone either way
        return np.allclose((means * recorded).sum(axis=1), means.max(axis=1))
    return np.allclose(means, recorded, rtol=1e-9, atol=1e-9 * np.abs(recorded).max(initial=0))


def _loss_fits(prediction: Floats, recorded_loss: float, sample: Sample) -> bool:
    known = ~np.isnan(prediction).any(axis=1)
    prediction = prediction[known]
    y = sample.y[0, known]
    losses = (prediction[:, 0] - y) ** 2 if sample.targets[0].classes is None else prediction.argmax(axis=1) != y
    return not known.any() or bool(np.isclose(losses.mean(), recorded_loss, rtol=1e-6, atol=0))
