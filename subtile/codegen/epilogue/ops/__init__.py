"""The epilogue's operations, by the names that `contract.epilogue` gives them."""

from subtile.codegen.epilogue.operation import EpilogueOp
from subtile.codegen.epilogue.ops.activation import Activation
from subtile.codegen.epilogue.ops.add_c import AddC
from subtile.codegen.epilogue.ops.bias import Bias
from subtile.codegen.epilogue.ops.scale import Scale

OPS: dict[str, type[EpilogueOp]] = {
    "scale": Scale,
    "add_c": AddC,
    "bias": Bias,
    "activation": Activation,
}
