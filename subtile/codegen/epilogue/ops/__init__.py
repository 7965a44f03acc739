"""The epilogue's operations, by the names that `contract.epilogue` gives them."""

from subtile.codegen.epilogue.operation import EpilogueOp
from subtile.codegen.epilogue.ops.activation import Activation, Gate, Gradient
from subtile.codegen.epilogue.ops.add_c import AddC
from subtile.codegen.epilogue.ops.amax import Amax
from subtile.codegen.epilogue.ops.bias import Bias
from subtile.codegen.epilogue.ops.bias_gradient import InputSums, ResultSums
from subtile.codegen.epilogue.ops.matrices import Aux, Residual
from subtile.codegen.epilogue.ops.own import Own
from subtile.codegen.epilogue.ops.scale import AlphaVector, ColumnScale, Scale, ScaleD

OPS: dict[str, type[EpilogueOp]] = {
    "scale": Scale,
    "alpha_vector": AlphaVector,
    "add_c": AddC,
    "bias": Bias,
    "aux": Aux,
    "activation": Activation,
    "gradient": Gradient,
    "gate": Gate,
    "residual": Residual,
    "column_scale": ColumnScale,
    "own": Own,
    "input_sums": InputSums,
    "result_sums": ResultSums,
    "amax": Amax,
    "scale_d": ScaleD,
}
