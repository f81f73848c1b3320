"""Running the end of a codec's graph a frame at a time.

Near the sample rate, a chunk's activations take many megabytes. A frame's stay in the core's own
cache, and leave the shared one to the speech model's weights.
"""

from typing import Any

import onnx_ir as ir

from timbrel.engine.graph_editing import Editor


def tile_frames(graph: ir.Graph, first_module: str) -> None:
    """Loop over all that follows from the input of `first_module`.

    That part must take any number of rows, and its state must be carries.
    """
    first = next(n for n in graph if f"{first_module}:" in n.metadata_props.get("namespace", ""))
    rows, inputs = first.inputs[0], {value.name: value for value in graph.inputs}
    assert rows is not None and rows.shape is not None
    width = rows.shape[2]
    assert isinstance(width, int)
    nodes, made = [], {rows}
    for node in graph:
        if made.intersection(node.inputs):
            nodes.append(node)
            made.update(node.outputs)
    samples, *updates = (value for value in graph.outputs if value in made)
    carries = [inputs[str(update.name).removeprefix("out.")] for update in updates]

    own = {value: ir.val(f"tile.{value.name}", value.dtype) for value in (*carries, rows)}
    for node in nodes:
        for place, value in enumerate(node.inputs):
            if value in own:
                node.replace_input_with(place, own[value])
        for value in node.outputs:
            value.shape = None
    graph.remove(nodes)
    results = {value: ir.val(value.name, value.dtype) for value in (*updates, samples)}
    for place, value in enumerate(graph.outputs):
        graph.outputs[place] = results.get(value, value)
    for value in results:
        value.name = f"tile.{value.name}"
    body = ir.Graph([*own.values()], [*results], nodes=nodes, name="frame")

    def add(kind: str, *operands: ir.Value, **more: Any) -> ir.Value:
        graph.append(node := ir.node(kind, operands, **more))
        return node.outputs[-1]

    constant = Editor(graph, "tile").constant
    frames = add("Shape", inputs["latent"], attributes={"start": 1, "end": 2})
    shape = add("Concat", frames, constant([1, -1, width]), attributes={"axis": 0})
    *carried, joined = results.values()
    scan = {"body": body, "num_scan_inputs": 1}
    tiles = add(
        "Scan",
        *carries,
        add("Reshape", rows, shape),
        attributes=scan,
        outputs=[*carried, ir.Value()],
    )
    add("Reshape", tiles, constant([1, -1]), outputs=[joined])
