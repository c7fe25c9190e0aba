"""A forest: features, targets and trees that agree with one another."""

import inspect
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data import Feature, Label, Target, Transform, code_columns, default_names
from cpi_engine.errors import InvalidModelError
from cpi_engine.files import PathLike
from cpi_engine.pickles import public
from cpi_engine.schema.binned import BinnedTree
from cpi_engine.schema.forest_file import write_forest
from cpi_engine.schema.links import Link, apply_link, require_link
from cpi_engine.schema.record import Record
from cpi_engine.schema.tree import ReadOnly, Tree, frozen, outputs_of, split_features, summands
from cpi_engine.text import listing


@public
class Forest(ReadOnly):
    """A forest from any library. `load_forest` makes one from a model.

    Parameters
    ----------
    features, trees
        In the library's order.
    targets
        What the forest predicts; by default one number. Its outputs are those of each target in turn.
    record
        What the model remembers of its training data.
    transform
        A pipeline's way from raw columns to `features`.
    leaves
        What the leaves hold: ``"native"`` for the library's own predictions, or a word for what an
        adapter put in their place.
    bag_advice
        Why there are no out-of-bag rows, if so, naming the library's setting.
    notes
        Sentences that every result from this forest should carry.
    adapter
        The name of the adapter that read the model. `load_forest` sets it.
    link, base_score
        Without a link, the forest predicts the mean of its trees. With one, the trees add to *raw scores*, which start
        at `base_score` and then pass through ``"identity"``, ``"exp"``, ``"logistic"`` or ``"softmax"``.
        Under ``"logistic"``, two classes may share one raw score: that of the second.
    prediction_note
        Why `predict` is not the library's own prediction, if it is not.

    Attributes
    ----------
    inputs, feature_names
        The columns that X must have: the features, or a pipeline's raw columns. Unnamed ones are x0, x1, ...
    classes
        The class labels in output order: None for regression, and a list per target if there are several.
    is_boosted
        Whether the trees only add to raw scores, so that none predicts alone.
    in_bag
        Trees by training rows: whether the tree was grown on the row. None if unknown.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> stump = cpi.Tree(left=[1, -1, -1], right=[2, -1, -1], feature=[0] * 3, threshold=[5] * 3, value=[0, 1, 9])
    >>> forest = cpi.Forest(features=[cpi.Feature()], trees=[stump])
    """

    # For pickles from before there were raw scores.
    link: Link | None = None
    base_score: Floats | None = None
    prediction_note: str | None = None

    def __init__(
        self,
        *,
        features: Sequence[Feature],
        trees: Sequence[Tree],
        targets: Sequence[Target] = (Target(),),
        record: Record | None = None,
        transform: Transform | None = None,
        leaves: str = "native",
        bag_advice: str | None = None,
        notes: Sequence[str] = (),
        adapter: str | None = None,
        link: Link | None = None,
        base_score: ArrayLike | None = None,
        prediction_note: str | None = None,
    ) -> None:
        self.features, self.trees, self.targets = tuple(features), tuple(trees), tuple(targets)
        self.record, self.transform = record or Record(), transform
        self.leaves, self.bag_advice, self.notes, self.adapter = leaves, bag_advice, tuple(notes), adapter
        self.link, self.prediction_note = link, prediction_note
        self.base_score = None if base_score is None else frozen(np.atleast_1d(base_score), np.float64, "base_score")
        self._check_parts()
        self._check_raw_scores()
        self._check_trees()
        if not self.is_boosted:
            self._check_outputs()
        self._check_rows()
        self._sealed = True

    @property
    def inputs(self) -> tuple[Feature, ...]:
        return self.features if self.transform is None else self.transform.inputs

    @property
    def feature_names(self) -> list[str]:
        return default_names(self.inputs)

    @property
    def classes(self) -> list[Label] | list[list[Label]] | None:
        each = [list(target.classes) for target in self.targets if target.classes is not None]
        return None if not each else each[0] if len(each) == 1 else each

    @property
    def n_outputs(self) -> int:
        return sum(target.n_outputs for target in self.targets)

    @property
    def is_boosted(self) -> bool:
        return self.link is not None and self.trees[0].raw_value is None

    @cached_property
    def in_bag(self) -> Bools | None:
        if self.trees[0].in_bag is None:
            return None
        masks = np.array([tree.in_bag for tree in self.trees], dtype=bool)
        masks.flags.writeable = False
        return masks

    def apply(self, X: Any) -> Ints:
        """The leaf of each row in each tree, rows by trees, under the library's own leaf ids.

        Examples
        --------
        >>> forest.apply([[5], [6]]).tolist()
        [[1], [2]]
        """
        columns, _ = code_columns(self, X)
        ids = np.empty((len(self.trees), columns.n_rows), np.int32)
        for index, tree in enumerate(self.trees):
            leaves = BinnedTree(tree, columns).leaves
            ids[index] = leaves if tree.node_ids is None else tree.node_ids[leaves]
        return ids.T

    def predict(self, X: Any) -> Floats:
        """The whole forest's prediction, rows by outputs: numbers, a share for each class, or a survival curve.

        Examples
        --------
        >>> forest.replace(link="identity", base_score=[100]).predict([[5], [6]]).tolist()
        [[101.0], [109.0]]
        """
        (columns, _), n_trees = code_columns(self, X), trees_per_sum(self)
        sums = np.zeros((len(n_trees), columns.n_rows))
        for tree in self.trees:
            values, positions = summands(tree)
            sums[list(positions)] += values[BinnedTree(tree, columns).leaves].T
        return from_sums(self, sums.T, n_trees)

    def predict_trees(self, X: Any) -> Floats:
        """Each tree's prediction, trees by rows by outputs. Outputs that a tree does not predict are NaN.

        A boosted forest gives what each tree adds to the raw scores.

        Examples
        --------
        >>> forest.predict_trees([[5], [6]]).tolist()
        [[[1.0], [9.0]]]
        """
        columns, _ = code_columns(self, X)
        predictions = np.full((len(self.trees), columns.n_rows, self._tree_width), np.nan)
        for prediction, tree in zip(predictions, self.trees, strict=True):
            prediction[:, list(outputs_of(tree))] = tree.value[BinnedTree(tree, columns).leaves]
        return predictions

    def save(self, path: PathLike) -> None:
        """Write a forest file, which `load_forest` reads back. It holds no pickle.

        Examples
        --------
        >>> forest.save("forest.cpi")
        """
        write_forest(self._arguments(), path)

    def replace(self, **changes: Any) -> "Forest":
        """A copy with other values for some of the constructor's arguments.

        Examples
        --------
        >>> noted = forest.replace(notes=["Made by hand."])
        """
        return Forest(**{**self._arguments(), **changes})

    def __repr__(self) -> str:
        trees = "boosted trees" if self.is_boosted else "trees"
        return f"<Forest for {self.targets[0].task}: {len(self.trees)} {trees}, {len(self.inputs)} features>"

    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(Forest).parameters}

    @property
    def _tree_width(self) -> int:
        """How many outputs, or raw scores, the trees' values are for."""
        return len(self.base_score) if self.base_score is not None and self.is_boosted else self.n_outputs

    def _check_raw_scores(self) -> None:
        if self.link is None and self.base_score is None and all(tree.raw_value is None for tree in self.trees):
            return
        if self.link is None or self.base_score is None or not np.isfinite(self.base_score).all():
            raise InvalidModelError("Raw scores need both a link and a finite base_score for each.")
        require_link(self.link, len(self.base_score), self.targets)
        for index, tree in enumerate(self.trees):
            values, positions = summands(tree)
            first = positions[0] if positions else -1
            adjacent = positions == tuple(range(first, first + values.shape[1]))
            if not adjacent or first < 0 or positions[-1] >= len(self.base_score):
                raise InvalidModelError(
                    f"Tree {index} must add to adjacent raw scores among the {len(self.base_score)}."
                )
            if (tree.raw_value is None) != self.is_boosted:
                raise InvalidModelError("Either all trees have a raw_value, or none has.")

    def _check_parts(self) -> None:
        if not all(isinstance(note, str) for note in self.notes) or not isinstance(self.prediction_note, str | None):
            raise InvalidModelError("A forest's notes must be text.")
        for parts, kind in ((self.features, Feature), (self.trees, Tree), (self.targets, Target)):
            if not parts or not all(isinstance(part, kind) for part in parts):
                raise InvalidModelError(f"A forest needs one or more of {kind.__name__}, and nothing else.")
        for features in (self.features, self.inputs):
            if all(feature.name is None for feature in features):
                continue
            repeated = [name for name, count in Counter(default_names(features)).items() if count > 1]
            if repeated:
                raise InvalidModelError(f"Feature names must differ, but {listing(repeated)} repeat.")
        if len(self.targets) > 1 and {target.task for target in self.targets} not in (
            {"regression"},
            {"classification"},
        ):
            raise InvalidModelError("Several targets must be all numbers or all classes.")

    def _check_trees(self) -> None:
        for index, tree in enumerate(self.trees):
            if split_features(tree).max(initial=0) >= len(self.features):
                raise InvalidModelError(f"Tree {index} splits on a feature beyond the {len(self.features)} given.")
            if not all(self.features[tree.feature[node]].is_categorical for node in tree.left_categories):
                raise InvalidModelError(f"Tree {index} splits a numeric feature by categories.")
            n_outputs = self._tree_width if tree.outputs is None else len(tree.outputs)
            if tree.value.shape[1] != n_outputs:
                raise InvalidModelError(
                    f"Tree {index} has {tree.value.shape[1]} values per node for {n_outputs} outputs."
                )

    def _check_outputs(self) -> None:
        kinds = {outputs_of(tree) for tree in self.trees}
        ends = np.cumsum([0] + [target.n_outputs for target in self.targets]).tolist()
        divisible = self.targets[0].times is None
        whole = all(
            (divisible and len(kind) == 1) or (kind and kind[0] in ends and kind[-1] + 1 in ends) for kind in kinds
        )
        if not whole or [output for kind in sorted(kinds) for output in kind] != list(range(self.n_outputs)):
            raise InvalidModelError(
                f"Each of the {self.n_outputs} outputs needs its trees, and a tree predicts one class or whole "
                f"targets, in order. The trees predict {listing(sorted(kinds))}."
            )

    def _check_rows(self) -> None:
        lengths = {None if tree.in_bag is None else len(tree.in_bag) for tree in self.trees}
        by_row = [array for array in (self.record.fit_weight, self.record.oob_prediction) if array is not None]
        if self.is_boosted and lengths != {None}:
            raise InvalidModelError("Every boosted tree depends on all training rows, so none may have an in_bag.")
        if len(lengths) > 1 or len((lengths - {None}) | {len(array) for array in by_row}) > 1:
            raise InvalidModelError("The trees' bags and the record must all cover the same training rows.")
        if self.record.oob_prediction is not None and self.record.oob_prediction.shape[1] != self.n_outputs:
            raise InvalidModelError(f"oob_prediction needs a column for each of {self.n_outputs} outputs.")


def trees_per_sum(forest: Forest) -> Ints:
    """How many trees add to each output or, with a link, to each raw score."""
    positions = [position for tree in forest.trees for position in summands(tree)[1]]
    return np.bincount(positions, minlength=0 if forest.base_score is None else len(forest.base_score))


def from_sums(forest: Forest, sums: Floats, n_trees: Ints) -> Floats:
    """The predictions that follow from sums over all trees, which are predictions by outputs or raw scores.

    `n_trees` is `trees_per_sum`.
    """
    if forest.base_score is None:
        return sums / n_trees
    return apply_link(forest.link, forest.base_score + sums, forest.n_outputs)


def output_groups(forest: Forest) -> Ints:
    """By tree: a number that trees share if they predict the same outputs. Some forests have trees for each class."""
    return np.unique([outputs_of(tree)[0] for tree in forest.trees], return_inverse=True)[1]


def split_counts(forest: Forest) -> Ints:
    """By feature, in all trees."""
    return np.bincount(np.concatenate([split_features(tree) for tree in forest.trees]), minlength=len(forest.features))
