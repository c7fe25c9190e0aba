"""Looking through an ONNX graph. Its values go by name, and each comes from a node, an input or a constant."""

from collections.abc import Iterator
from typing import Any

import numpy as np

# Operators that hand on the elements of their first input.
PASSING = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze")


class Graph:
    def __init__(self, proto: Any) -> None:
        self.proto = proto
        self.producers = {name: node for node in proto.graph.node for name in node.output}
        self.initializers = {tensor.name: tensor for tensor in proto.graph.initializer}

    def constant(self, name: str) -> np.ndarray | None:
        """Return a value that is stored in the graph, or None if it is computed."""
        if name in self.initializers:
            return _plain(self.initializers[name])
        node = self.producers.get(name)
        return np.asarray(*attributes(node).values()) if node is not None and node.op_type == "Constant" else None

    def upstream(self, name: str) -> Iterator[Any]:
        """Yield the nodes that a value depends on, the nearest first."""
        names, seen = [name], {name}
        for each in names:  # which grows as inputs are found
            if (node := self.producers.get(each)) is not None:
                yield node
                names += [other for other in node.input if other not in seen]
                seen.update(node.input)


def attributes(node: Any) -> dict[str, Any]:
    """Return a node's attributes, with text as str, and with lists and tensors as arrays."""
    from onnx.helper import get_attribute_value

    return {attribute.name: _plain(get_attribute_value(attribute)) for attribute in node.attribute}


def attribute_like(node: Any, *prefixes: str) -> np.ndarray | None:
    """Return the first attribute that starts so. Operators have one for each type, such as cats_strings."""
    from onnx.helper import get_attribute_value

    found = (_plain(get_attribute_value(each)) for each in node.attribute if each.name.startswith(prefixes))
    return next((value for value in found if np.size(value)), None)


def _plain(value: Any) -> Any:
    from onnx import TensorProto, numpy_helper

    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, list):
        is_text = value and isinstance(value[0], bytes)
        return np.array([each.decode() for each in value], object) if is_text else np.array(value)
    return value
