"""A loop that XLA compiles whole, made without starting TensorFlow's eager context.

`tf.function` and `tf.while_loop` start that context, which claims every GPU and freezes the user's
`tf.config`. So the loop's two functions go into the graph in their serialised form, the
`FunctionDef` of TensorFlow's graph format. `tf` is passed in.
"""

from collections.abc import Callable, Sequence
from typing import Any


def compiled_loop(
    tf: Any, condition: Callable[..., Any], body: Callable[..., Any], start: Sequence[Any]
) -> Any:
    """Add to the default graph what `tf.while_loop` would. The values keep their shapes."""
    definitions = tf.compat.v1.GraphDef()
    functions = {}
    for name, function in [("cond", condition), ("body", body)]:
        definition = definitions.library.function.add()
        definition.signature.name = tf.compat.v1.get_default_graph().unique_name(f"loop_{name}")
        _define(tf, definition, function, start)
        functions[name] = tf.compat.v1.NameAttrList(name=definition.signature.name)
    tf.graph_util.import_graph_def(definitions)
    with tf.xla.experimental.jit_scope():
        end = tf.raw_ops.StatelessWhile(input=tf.nest.flatten(start), **functions)
    return tf.nest.pack_sequence_as(start, end)


def _define(tf: Any, definition: Any, function: Callable[..., Any], like: Sequence[Any]) -> None:
    """Trace `function` on tensors `like` these, and write its operations into `definition`."""
    with tf.Graph().as_default() as graph:
        inputs = [tf.compat.v1.placeholder(t.dtype, t.shape) for t in tf.nest.flatten(like)]
        outputs = tf.nest.flatten(function(*tf.nest.pack_sequence_as(like, inputs)))

    # A graph calls a tensor "operation:index", and a function "operation:output:index".
    names = {}
    for i, tensor in enumerate(inputs):
        names[tensor.name] = f"input_{i}"
        definition.signature.input_arg.add(name=f"input_{i}", type=tensor.dtype.as_datatype_enum)
    for operation in graph.get_operations()[len(inputs) :]:
        names |= _output_names(operation)
        node = definition.node_def.add()
        node.CopyFrom(operation.node_def)
        node.input[:] = [names[tensor.name] for tensor in operation.inputs]
    for i, tensor in enumerate(outputs):
        definition.signature.output_arg.add(name=f"output_{i}", type=tensor.dtype.as_datatype_enum)
        definition.ret[f"output_{i}"] = names[tensor.name]


def _output_names(operation: Any) -> dict[str, str]:
    """What a function calls an operation's tensors. One of its outputs may be a list of them."""
    names = []
    for output in operation.op_def.output_arg:
        count = operation.get_attr(output.number_attr) if output.number_attr else 1
        if output.type_list_attr:
            count = len(operation.get_attr(output.type_list_attr))
        names += [f"{operation.name}:{output.name}:{i}" for i in range(count)]
    return {tensor.name: name for tensor, name in zip(operation.outputs, names, strict=True)}
