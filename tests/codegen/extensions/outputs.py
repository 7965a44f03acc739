"""Operations with every kind of output, integer and pointer, and registers of their own."""

from subtile.spec.operations import declared_arguments

REDUCING = """
import numpy as np

from subtile.isa import op

def mine(context):
    for at, x in enumerate(context.values):
        for name, registers in context.outputs.items():
            yield op.v_mul_f32(registers[at], x, x) if "sum" in name else op.v_add_f32(registers[at], -4.0, x)

def reference(x):
    return x, {name: x * x if "sum" in name else x - 4 for name in mine.outputs}

mine.reference = reference
mine.outputs = {kind.replace(" ", "_"): kind for kind in KINDS}
"""

LOOKING_UP = """
import numpy as np

from subtile.isa import op

def mine(context):
    given, items, seed = context.arguments, context.vgprs, context.sgprs[11]
    yield op.s_lshr_b32(seed, given["seed"], 27)
    for item, label in zip(items, given["labels"]):
        yield op.v_add3_u32(item, label, seed, given["places"])
        yield op.v_add_u32(item, given["shift"], item)
        yield op.v_and_b32(item, 15, item)
        yield op.v_lshlrev_b32(item, 2, item)
        yield op.global_load_dword(item, item, given["table"])
    for x, item, total in zip(context.values, items, context.outputs["total"]):
        yield op.v_add_f32(x, x, item)
        yield op.v_mov_b32(total, item)

def reference(x, seed, shift, labels, places, table):
    items = np.broadcast_to(table[(labels + places + (seed >> 27) + shift) % 16], x.shape)
    return x + items, {"total": items}

mine.reference, mine.vgprs, mine.sgprs = reference, 32, 12
mine.outputs = {"total": "m sum"}
mine.arguments = {
    "seed": "scalar u32", "shift": "scalar i32", "labels": "m i32", "places": "n i32", "table": "pointer 16"
}
"""


def reducing(*kinds):
    """The source of an operation with an output of each kind, which is named after that."""
    return REDUCING.replace("KINDS", repr(kinds))


def with_operation(solution, source, epilogue=False):
    """Add the operation `mine`, and give its files too. `epilogue` adds a fragment that does nothing."""
    files = {"my.py": source + "\ndef idle(context): return []\n"}
    fragments = (("epilogue", "my.py:idle"),) * epilogue + (("operation", "my.py:mine"),)
    declared = declared_arguments(files, ["my.py:mine"])
    return solution.with_keys(fragments=fragments).declaring(declared), files
