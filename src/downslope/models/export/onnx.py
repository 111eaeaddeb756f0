"""A model's graph in ONNX. Each input and output has an entry for each row, and holds numbers as doubles."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from downslope.errors import InputError
from downslope.models.export.description import Description, missing_place, texts_of, unused
from downslope.models.export.graph import INPUTS, Node, in_order, pieces

IR_VERSION, OPSETS = 9, {"": 19, "ai.onnx.ml": 4}  # ONNX Runtime has had them since version 1.17.
_OPS = {
    **{
        "add": "Add",
        "subtract": "Sub",
        "multiply": "Mul",
        "divide": "Div",
        "power": "Pow",
        "absolute": "Abs",
    },
    **{"minimum": "Min", "maximum": "Max", "isnan": "IsNaN", "logical_or": "Or"},
}


def to_onnx(description: Description) -> bytes:
    inputs, outputs, shares = description.outputs()
    if not inputs or "" in inputs:
        raise InputError("ONNX needs at least one column, and a name for each.")
    if shares:
        outputs["probabilities"] = Node("stack", tuple(shares))
    writer, results = _Writer(inputs), []
    for node in in_order(outputs.values()):
        writer.names[node] = writer.value(node)
    for name, node in outputs.items():
        writer.nodes.append(
            helper.make_node("Identity", [writer.names[node]], [name := unused(name, inputs)])
        )
        kind = _tensor(node.data[:1]).data_type if node.op == "lookup" else TensorProto.DOUBLE
        shape: Any = ["rows", len(shares)] if node.op == "stack" else ["rows"]
        results.append(helper.make_tensor_value_info(name, kind, shape))
    columns = [
        helper.make_tensor_value_info(
            name, TensorProto.STRING if node.op == "text" else TensorProto.DOUBLE, ["rows"]
        )
        for name, node in inputs.items()
    ]
    model = helper.make_model(
        helper.make_graph(writer.nodes, description.model.kind, columns, results, writer.constants),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid(*each) for each in OPSETS.items()],
        producer_name="downslope",
    )
    return model.SerializeToString()


class _Writer:
    def __init__(self, inputs: dict[str, Node]) -> None:
        self.inputs, self.names, self.stacks = inputs, dict[Node, str](), dict[tuple[str, ...], str]()
        self.singles = set[Node]()
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def value(self, node: Node) -> str:
        op, args, data = node.op, [self.names[each] for each in node.args], node.data
        if op == "double":
            return self._cast(args[0], TensorProto.DOUBLE)
        if op == "single" or self.singles.intersection(node.args):
            self.singles.add(node)
            args = [self.names[each] if each in self.singles else self._single(each) for each in node.args]
        if op == "single":
            return args[0]
        if op in INPUTS:
            return data
        if op == "constant":
            return self.constant(data)
        if op == "place":
            return self._cast(self._place(node.args[0], data), TensorProto.DOUBLE)
        if op == "lookup":
            return self.add("Gather", self.constant(data), self._cast(args[0], TensorProto.INT64))
        if op == "interp":
            return self._interp(args[0], *data)
        if op == "dot":
            product = self.add(
                "MatMul", self._stack(node.args), self.constant(np.reshape(data[0] or 0.0, (-1, 1)))
            )
            return self.add("Add", self.add("Squeeze", product, self.constant([1])), self.constant(data[1]))
        if op == "first_equal":  # The value is their largest.
            return self.add("ArgMax", self._stack(node.args[1:]), axis=1, keepdims=0)
        if op == "stack":
            return self._stack(node.args)
        if op == "take":  # Whole rows are far quicker to gather than single cells.
            taken = self.add(
                "Gather", self.add("Transpose", args[0]), self.constant(np.asarray(data, np.int64))
            )
            return self.add("Transpose", taken) if np.ndim(data) else taken
        if op == "matmul":
            return self.add("MatMul", args[0], self.constant(np.asarray(data, np.float32)))
        return self.add(_OPS.get(op, op.title()), *args)

    def add(self, op: str, *args: str, **attributes: Any) -> str:
        name = unused(f"v{len(self.nodes)}", self.inputs)
        self.nodes.append(helper.make_node(op, args, [name], **attributes))
        return name

    def constant(self, value: Any) -> str:
        self.constants.append(_tensor(value, unused(f"c{len(self.constants)}", self.inputs)))
        return self.constants[-1].name

    def _cast(self, name: str, kind: int) -> str:
        return self.add("Cast", name, to=kind)

    def _single(self, node: Node) -> str:
        return self._cast(self.names[node], TensorProto.FLOAT)

    def _upright(self, name: str) -> str:
        return self.add("Unsqueeze", name, self.constant([1]))

    def _stack(self, nodes: tuple[Node, ...]) -> str:
        """(rows, nodes). A constant is first repeated for each row; so is a 0, if there are no nodes."""
        names = tuple(self.names[each] for each in nodes) or (self.constant(0.0),)
        if names not in self.stacks:
            rows = self.add("Shape", next(iter(self.inputs)))
            columns = [self._upright(self.add("Expand", name, rows)) for name in names]
            self.stacks[names] = self.add("Concat", *columns, axis=1)
        return self.stacks[names]

    def _place(self, cell: Node, keys: Any) -> str:
        """ONNX has no missing text, so the empty one stands for it."""
        places: dict[Any, int] = {float(key): at for at, key in enumerate(keys)} if cell.op != "text" else {}
        if cell.op == "text":
            places = texts_of(keys)
            places[""] = missing_place(keys) if None in keys else places.get("", len(keys))
        return self.add(
            "LabelEncoder",
            self.names[cell],
            domain="ai.onnx.ml",
            keys_tensor=_tensor(list(places)),
            values_tensor=_tensor(list(places.values())),
            default_tensor=_tensor([len(keys)]),
        )

    def _interp(self, x: str, knots: np.ndarray, values: np.ndarray) -> str:
        """By halving, which needs no table of each row against each knot."""
        at, padded = self.constant(0), self.constant(np.r_[-np.inf, knots, np.full(len(knots), np.inf)])
        for step in 2 ** np.arange(len(knots).bit_length())[::-1]:
            further = self.add("Add", at, self.constant(step))
            at = self.add("Where", self.add("Less", self.add("Gather", padded, further), x), further, at)
        knot, value, slope = (self.add("Gather", self.constant(each), at) for each in pieces(knots, values))
        return self.add("Add", value, self.add("Mul", slope, self.add("Sub", x, knot)))


def _tensor(value: Any, name: str = "") -> Any:
    is_text = np.ndim(value) == 1 and len(value) and isinstance(value[0], str)
    return numpy_helper.from_array(np.asarray(value, object if is_text else None), name)
