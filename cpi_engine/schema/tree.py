"""A tree as parallel arrays by node."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.errors import InvalidModelError
from cpi_engine.kernels.rounding import last_sent_left
from cpi_engine.pickles import public


class ReadOnly:
    """Kernels trust what was validated, so an attribute is set once."""

    def __setattr__(self, name: str, value: object) -> None:
        if name in self.__dict__ or (self.__dict__.get("_sealed") and not name.startswith("_")):
            raise AttributeError(f"A {type(self).__name__} is read-only. Use replace() for a changed copy.")
        super().__setattr__(name, value)


@public
class Tree(ReadOnly):
    """One tree. Node 0 is the root.

    Parameters
    ----------
    left, right
        Each node's children, -1 at a leaf.
    feature
        The position of a split's feature in the forest.
    threshold
        A value or category code goes left if ``x <= threshold`` in float64.
    value
        Nodes by outputs, or one number per node: a leaf's mean, class shares or survival curve. In a boosted forest,
        what it adds to the raw scores. Only leaves are read.
    missing_left
        Whether a missing value goes left. By default it goes right.
    left_categories
        For splits by category: the node, and the codes that go left. All other codes go right.
    outputs
        The forest's outputs, or raw scores, that the columns of `value` stand for. By default all of them.
    in_bag
        How often each training row was drawn for this tree, or a mask. None if unknown.
    row_count
        How many distinct in-bag rows reached each leaf, where the model recorded it.
    weight
        Each leaf's sum of draws times fit weights, in any unit, where the model recorded it.
    node_ids
        What the library calls each leaf. By default its position.
    raw_value, raw_outputs
        For a tree that predicts alone, in a forest with a `link`: what it adds to the raw scores, and to which.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> stump = cpi.Tree(left=[1, -1, -1], right=[2, -1, -1], feature=[0] * 3, threshold=[5] * 3, value=[0, 1, 9])
    """

    # For pickles from before there were raw scores.
    raw_value: Floats | None = None
    raw_outputs: tuple[int, ...] | None = None

    def __init__(
        self,
        *,
        left: ArrayLike,
        right: ArrayLike,
        feature: ArrayLike,
        threshold: ArrayLike,
        value: ArrayLike,
        missing_left: ArrayLike | None = None,
        left_categories: Mapping[int, Iterable[int]] | None = None,
        outputs: Sequence[int] | None = None,
        in_bag: ArrayLike | None = None,
        row_count: ArrayLike | None = None,
        weight: ArrayLike | None = None,
        node_ids: ArrayLike | None = None,
        raw_value: ArrayLike | None = None,
        raw_outputs: Sequence[int] | None = None,
    ) -> None:
        self.left: Ints = frozen(left, np.int32, "left")
        n, self._is_leaf = len(self.left), frozen(self.left < 0, np.bool_, "left")
        self.right: Ints = frozen(right, np.int32, "right", n)
        self.feature: Ints = frozen(feature, np.int32, "feature", n)
        self.threshold: Floats = frozen(threshold, np.float64, "threshold", n)
        self.value: Floats = frozen(value, np.float64, "value", n, matrix=True)
        sides = np.zeros(n, bool) if missing_left is None else missing_left
        self.missing_left: Bools = frozen(sides, np.bool_, "missing_left", n)
        self._sets = {
            int(node): frozen(sorted(set(codes)), np.int32, "left_categories")
            for node, codes in sorted((left_categories or {}).items())
        }
        self.outputs = None if outputs is None else tuple(frozen(outputs, np.int32, "outputs").tolist())
        self.in_bag = None if in_bag is None else _draws(in_bag)
        self.row_count = None if row_count is None else frozen(row_count, np.int32, "row_count", n)
        self.weight = None if weight is None else frozen(weight, np.float64, "weight", n)
        self.node_ids = None if node_ids is None else frozen(node_ids, np.int32, "node_ids", n)
        self.raw_value = None if raw_value is None else frozen(raw_value, np.float64, "raw_value", n, matrix=True)
        self.raw_outputs = None if raw_outputs is None else tuple(frozen(raw_outputs, np.int32, "raw_outputs").tolist())
        self._check_shape()
        self._check_nodes()
        self._sealed = True

    @property
    def left_categories(self) -> Mapping[int, Ints]:
        return MappingProxyType(self._sets)

    @property
    def is_leaf(self) -> Bools:
        return self._is_leaf

    def replace(self, **changes: Any) -> "Tree":
        """A copy with other values for some of the constructor's arguments.

        Examples
        --------
        >>> with_bag = stump.replace(in_bag=[2, 0, 1])
        """
        fields = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return Tree(**{**fields, "left_categories": self._sets, **changes})

    def __repr__(self) -> str:
        return f"<Tree with {self.is_leaf.sum()} leaves>"

    def _check_shape(self) -> None:
        n = len(self.left)
        if n == 0:
            raise InvalidModelError("A tree needs at least one node.")
        splits = np.flatnonzero(self.left != -1)
        _require((self.left != -1) | (self.right == -1), "has only one child")
        children = np.concatenate([self.left[splits], self.right[splits]])
        parents = np.concatenate([splits, splits])
        _require((children > 0) & (children < n), f"has a child outside 1 to {n - 1}", parents)
        _require(np.bincount(children, minlength=n)[1:] == 1, "must have exactly one parent", range(1, n))
        if (children > parents).all():
            return
        ancestor = np.zeros(n, np.intp)
        ancestor[children] = parents
        for _ in range(n.bit_length()):  # each step doubles the generations climbed
            ancestor = ancestor[ancestor]
        _require(ancestor == 0, "lies on or below a cycle")

    def _check_nodes(self) -> None:
        leaf = self.is_leaf
        needs_no_threshold = leaf.copy()
        for node, codes in self._sets.items():
            if not 0 <= node < len(leaf) or leaf[node] or (codes < 0).any():
                raise InvalidModelError(f"left_categories needs a split and codes from 0, not node {node}.")
            needs_no_threshold[node] = True
        _require(needs_no_threshold | ~np.isnan(self.threshold), "has no threshold")
        _require(leaf | (self.feature >= 0), "splits on a negative feature")
        if self.raw_value is None and self.raw_outputs is not None:
            raise InvalidModelError("A tree with raw_outputs needs a raw_value.")
        for value in (self.value, self.raw_value):
            if value is not None and not np.isfinite(value).all():
                _require(~leaf | np.isfinite(value).all(axis=1), "is a leaf without a finite value")
        for recorded in (self.row_count, self.weight):
            if recorded is not None:
                _require(~leaf | (np.isfinite(recorded) & (recorded >= 0)), "has an impossible size")


def split_features(tree: Tree) -> Ints:
    return tree.feature.compress(~tree.is_leaf)  # five times faster than a mask as an index


def outputs_of(tree: Tree) -> tuple[int, ...]:
    return tuple(range(tree.value.shape[1])) if tree.outputs is None else tree.outputs


def summands(tree: Tree) -> tuple[Floats, tuple[int, ...]]:
    """What the tree adds to the forest's prediction, by node, and the outputs or raw scores that it adds to."""
    if tree.raw_value is None:
        return tree.value, outputs_of(tree)
    return tree.raw_value, tuple(range(tree.raw_value.shape[1])) if tree.raw_outputs is None else tree.raw_outputs


def frozen(values: ArrayLike, dtype: Any, name: str, n: int | None = None, matrix: bool = False) -> NDArray[Any]:
    """A read-only copy of a vector, or of a matrix, with `n` rows."""
    try:
        given = np.asarray(values)
        with np.errstate(invalid="ignore") if given.dtype.kind == "f" and dtype is not np.float64 else nullcontext():
            array = given.astype(dtype, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidModelError(f"{name} must be an array of numbers: {error}") from error
    if array.dtype.kind != "f" and array.dtype != given.dtype and np.count_nonzero(array != given):
        raise InvalidModelError(f"{name} holds values that are no {array.dtype}.")
    if matrix and array.ndim == 1:
        array = array[:, None]
    if array.ndim != 1 + matrix or (n is not None and len(array) != n):
        raise InvalidModelError(f"{name} has shape {given.shape}, where {n or 'flat'} entries are needed.")
    array.flags.writeable = False
    return array


def _draws(in_bag: ArrayLike) -> Ints:
    draws = np.asarray(in_bag)
    draws = draws if draws.dtype.kind in "biu" and draws.ndim == 1 else frozen(draws, np.int32, "in_bag")
    if len(draws) == 0 or draws.min() < 0:
        raise InvalidModelError("in_bag must hold a count of 0 or more for each training row.")
    draws = draws.astype(np.min_scalar_type(int(draws.max())))
    draws.flags.writeable = False
    return draws


def _require(holds: Bools, complaint: str, nodes: Sequence[int] | Ints | None = None) -> None:
    if np.count_nonzero(holds) < len(holds):
        first = int(np.argmin(holds))
        raise InvalidModelError(f"Node {first if nodes is None else nodes[first]} of a tree {complaint}.")


def float32_threshold(threshold: ArrayLike, *, strict: bool = False) -> Floats:
    """Thresholds for a library that casts x to float32 and then sends ``x <= threshold`` left.

    With `strict`, the library's rule is ``x < threshold``. The result is the largest float64 that the
    library still sends left.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> cpi.float32_threshold([1.0], strict=True).tolist()
    [0.9999999701976775]
    """
    given = np.array(threshold, dtype=np.float64)
    return last_sent_left(given.ravel(), bool(strict)).reshape(given.shape)
