"""Small ONNX graphs, made by hand."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

FLOAT, DOUBLE = TensorProto.FLOAT, TensorProto.DOUBLE


def model_of(nodes, inputs, outputs, constants=None, ml=3):
    """`inputs` and `outputs` map each name to its type and shape."""
    described = [
        [helper.make_tensor_value_info(name, *about) for name, about in each.items()] for each in (inputs, outputs)
    ]
    stored = [numpy_helper.from_array(np.asarray(value), name) for name, value in (constants or {}).items()]
    graph = helper.make_graph(nodes, "by hand", *described, stored)
    versions = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", ml)]
    return helper.make_model(graph, opset_imports=versions, ir_version=10)


def linear(weights, shape=None):
    weights = np.float32(weights).reshape(len(weights), -1)
    shape = shape or [None, len(weights)]
    nodes = [helper.make_node("Reshape", ["X", "flat"], ["rows"]), helper.make_node("MatMul", ["rows", "W"], ["y"])]
    return model_of(nodes, {"X": (FLOAT, shape)}, {"y": (FLOAT, None)}, {"W": weights, "flat": [-1, len(weights)]})


def random_trees(rng, modes, n_targets, dtype):
    """Return the attributes of four trees of depth 3 for the new operator. Column 2 holds codes."""
    n_trees, n_splits = 4, 7
    node, tree = np.tile(np.arange(n_splits), n_trees), np.repeat(np.arange(n_trees), n_splits)
    mode = rng.choice(modes, len(node))
    above_leaves = node >= 3
    first_child = np.where(above_leaves, 8 * tree + 2 * (node - 3), n_splits * tree + 2 * node + 1)
    members = [value for _ in range((mode == 6).sum()) for value in [*rng.choice(6, 2, replace=False), np.nan]]
    return {
        "tree_roots": n_splits * np.arange(n_trees),
        "nodes_modes": mode.astype(np.uint8),
        "nodes_featureids": np.where(mode >= 4, 2, rng.integers(2, size=len(node))),
        "nodes_splits": np.where(mode >= 4, rng.integers(6, size=len(node)), rng.normal(size=len(node))).astype(dtype),
        "nodes_truenodeids": first_child,
        "nodes_falsenodeids": first_child + 1,
        "nodes_trueleafs": above_leaves.astype(int),
        "nodes_falseleafs": above_leaves.astype(int),
        "nodes_missing_value_tracks_true": rng.integers(2, size=len(node)),
        "leaf_targetids": np.repeat(np.arange(n_trees) % n_targets, 8),
        "leaf_weights": rng.normal(size=8 * n_trees).astype(dtype),
        **({"membership_values": np.array(members, dtype)} if members else {}),
    }


def new_ensemble(trees, n_targets, **settings):
    as_tensors = ("nodes_modes", "nodes_splits", "leaf_weights", "membership_values")
    stored = {
        name: numpy_helper.from_array(each) if name in as_tensors else each.tolist() for name, each in trees.items()
    }
    node = helper.make_node(
        "TreeEnsemble", ["X"], ["y"], domain="ai.onnx.ml", n_targets=n_targets, **stored, **settings
    )
    kind = helper.np_dtype_to_tensor_dtype(trees["leaf_weights"].dtype)
    return model_of([node], {"X": (kind, [None, 3])}, {"y": (kind, [None, n_targets])}, ml=5)
