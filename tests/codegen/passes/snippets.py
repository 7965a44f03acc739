"""Runs the passes on a few lines of assembly."""

from subtile.codegen import passes
from subtile.isa import parse
from subtile.target import TARGETS, gpus
from tests.assurance.llvm_oracle import statements
from tests.target.test_opcodes import GPUS

EVERY_REGISTER = -1
ARCHS = {gpu: gpus.ARCHS[name] for name, gpu in GPUS.items()}


def items_of(*parts):
    """Parts are items, or text in which ` / ` separates lines."""
    texts = [part.replace(" / ", "\n") if isinstance(part, str) else None for part in parts]
    return [
        item for part, text in zip(parts, texts, strict=True) for item in (parse(text) if text else [part])
    ]


def finished(*parts, target="gfx950", declared=EVERY_REGISTER):
    gpu = TARGETS["gfx950"]._replace(arch=ARCHS[target])
    return "".join(passes.finish(items_of(*parts, "s_endpgm"), gpu, declared))


def lines_of(*parts, **options):
    """The finished code's labels and instructions, without what every kernel starts and ends with."""
    return statements(finished(".Lstart:", *parts, **options).partition(".Lstart:")[2])[:-1]


def wait_states(*parts, **options):
    return sum(int(line.split()[1]) + 1 for line in lines_of(*parts, **options) if line.startswith("s_nop"))


def waits(*parts, **options):
    """Each s_waitcnt's counts, with the opcode that follows it."""
    lines = [*lines_of(*parts, **options), "s_endpgm"]
    found = [(line, lines[at + 1]) for at, line in enumerate(lines) if line.startswith("s_waitcnt")]
    return [f"{line.removeprefix('s_waitcnt ')} {following.split()[0]}" for line, following in found]
