"""Any number of trees as one ONNX node that takes exactly scikit-learn's branches."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from liftwatch.edge_runtime.rows import Array
from liftwatch.export.builder import Builder, convert
from liftwatch.training.trees import Trees


class Tree(NamedTuple):
    """An entry for each node. An example goes left if its feature is at most the threshold."""

    is_leaf: Array
    feature: Array
    threshold: Array
    left: Array
    right: Array
    missing_left: Array
    values: Array  # [nodes, outputs]


def from_sklearn(tree: Any, values: Array) -> Tree:
    """`tree` is an estimator's `tree_`."""
    left, right = tree.children_left, tree.children_right
    return Tree(
        left < 0, tree.feature, tree.threshold, left, right, tree.missing_go_to_left, values
    )


def sum_of_trees(trees: Sequence[Tree], x: str, g: Builder) -> str:
    """[examples, outputs]: the sum of the leaves that each example reaches."""
    every = Tree(*(np.concatenate(column) for column in zip(*trees, strict=True)))
    tree_ids = np.repeat(np.arange(len(trees)), [len(tree.is_leaf) for tree in trees])
    node_ids = np.concatenate([np.arange(len(tree.is_leaf)) for tree in trees])
    branch = ~every.is_leaf
    needed = every.values != 0
    needed[:, 0] |= ~needed.any(1)  # Every leaf needs an entry.
    leaves, outputs = np.nonzero(needed & every.is_leaf[:, None])
    return g.op(
        "TreeEnsembleRegressor",
        x,
        domain="ai.onnx.ml",
        n_targets=every.values.shape[1],
        nodes_treeids=tree_ids.tolist(),
        nodes_nodeids=node_ids.tolist(),
        nodes_modes=np.where(branch, "BRANCH_LEQ", "LEAF").tolist(),
        nodes_featureids=(every.feature * branch).tolist(),
        nodes_values=_round_down(np.where(branch, every.threshold, 0)).tolist(),
        nodes_truenodeids=(every.left * branch).tolist(),
        nodes_falsenodeids=(every.right * branch).tolist(),
        nodes_missing_value_tracks_true=(every.missing_left.astype(int) * branch).tolist(),
        target_treeids=tree_ids[leaves].tolist(),
        target_nodeids=node_ids[leaves].tolist(),
        target_ids=outputs.tolist(),
        target_weights=every.values[leaves, outputs].astype(float).tolist(),
    )


def _round_down(thresholds: Array) -> Array:
    """To float32. Rounding up would send the value just above a split down the wrong branch."""
    single = thresholds.astype(np.float32)
    return np.where(single > thresholds, np.nextafter(single, np.float32(-np.inf)), single)


@convert.register
def _trees(part: Trees, x: str, g: Builder) -> str:
    model = part.estimator
    if hasattr(model, "_predictors"):
        return _boosted(model, x, g)
    members = [member.tree_ for member in getattr(model, "estimators_", [model])]
    share = 1 / len(members)
    trees = [
        from_sklearn(tree, tree.value.reshape(tree.node_count, -1) * share) for tree in members
    ]
    return sum_of_trees(trees, x, g)


def _boosted(model: Any, x: str, g: Builder) -> str:
    """Two classes have one score; it becomes the second of two logits."""
    start = model._baseline_prediction.ravel()
    classes = len(getattr(model, "classes_", ()))
    placing = np.eye(max(1, classes))[-len(start) :]
    trees = [
        _histogram_tree(predictor.nodes, place)
        for stage in model._predictors
        for predictor, place in zip(stage, placing, strict=True)
    ]
    total = g.op("Add", sum_of_trees(trees, x, g), (start @ placing).astype(np.float32))
    return g.op("Softmax", total, axis=1) if classes else total


def _histogram_tree(nodes: Array, place: Array) -> Tree:
    columns = ("feature_idx", "num_threshold", "left", "right", "missing_go_to_left")
    feature, threshold, left, right, missing_left = (nodes[name] for name in columns)
    values = nodes["value"][:, None] * place
    return Tree(nodes["is_leaf"] > 0, feature, threshold, left, right, missing_left, values)
