"""LLVM's assembler judges the opcode tables and each architecture's names."""

import re
import subprocess

import pytest

from subtile.target.gpus import ARCHS
from subtile.target.opcodes import expand, opcodes
from subtile.target.traits import Trait
from subtile.toolchain import find_toolchain
from subtile.toolchain.elf import Elf

GPUS = {
    "CDNA2": "gfx90a",
    "CDNA3": "gfx942",
    "CDNA4": "gfx950",
    "CDNA5": "gfx1250",
    "RDNA3": "gfx1100",
    "RDNA3.5": "gfx1151",
    "RDNA4": "gfx1201",
}
REAL = {name: opcode for name, opcode in opcodes().items() if not opcode.family.traits & Trait.PSEUDO}
SPECIAL = {"s_waitcnt": "vmcnt(0)", "s_waitcnt_vscnt": "null, 0", "s_barrier_signal": "-1"}
NOT_IN_THE_GUIDE = re.compile(r"v_wmma_.*x(16|32_iu4)_?|global_load_tr_b128")  # of CDNA5, yet LLVM takes them
each_arch = pytest.mark.parametrize("arch", ARCHS.values(), ids=repr)


def example(arch, name, form):
    """Each operand has registers of its own, of the first width that it may have."""
    operands = []
    for position, word in enumerate(word for word in form.split() if not word.endswith("?")):
        letter, width = re.match(r"&?(\w)(\d*)", word.lower()).groups()
        count = arch.wave_size // 32 if letter == "m" else int(width or 1)
        file = "s" if letter in "scm" else "a" if letter == "a" else "v"
        first = 16 * position * (1 + (file == "v"))
        constant = letter in "il" or (name == "v_writelane_b32" and position == 2)
        operands.append("1" if constant else f"{file}[{first}:{first + count - 1}]")
    if name.startswith("v_cmpx_") and not arch.cmpx_writes_mask:
        del operands[0]
    modifiers = ""
    if name.startswith("buffer_") and operands:
        modifiers = "offen lds" if len(operands) == 3 else "offen"
    return f"{arch.own_names.get(name, name)} {SPECIAL.get(name, ', '.join(operands))} {modifiers}"


def assemble(arch, lines, folder):
    """The error of each line that has one."""
    (folder / "lines.s").write_text("\n".join(lines) + "\n")
    command = [*find_toolchain().assembler, GPUS[arch.name], "-o", "lines.o", "lines.s"]
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stderr
    return {
        lines[int(row) - 1]: error for row, error in re.findall(r"lines.s:(\d+):\d+: error: (.*)", output)
    }


def working_examples(arch, folder):
    examples = {
        name: [example(arch, name, form) for form in REAL[name].forms] for name in REAL if arch.has(name)
    }
    errors = assemble(arch, [line for lines in examples.values() for line in lines], folder)
    assert not [(lines, errors[lines[0]]) for lines in examples.values() if errors.keys() >= set(lines)]
    return {name: next(line for line in lines if line not in errors) for name, lines in examples.items()}


@each_arch
def test_llvm_assembles_all_that_an_architecture_has(arch, tmp_path):
    assert len(working_examples(arch, tmp_path)) > 700


@each_arch
def test_llvm_lacks_the_matrix_and_memory_instructions_that_an_architecture_lacks(arch, tmp_path):
    kinds = Trait.MATRIX | Trait.VMEM | Trait.DS
    lacking = [each for each in REAL.values() if each.family.traits & kinds and not arch.has(each.name)]
    lacking = [each for each in lacking if arch.name != "CDNA5" or not NOT_IN_THE_GUIDE.match(each.name)]
    lines = [example(arch, each.name, each.forms[0]) for each in lacking]
    assert assemble(arch, lines, tmp_path).keys() == set(lines)


@pytest.mark.parametrize("arch", [ARCHS["RDNA3"], ARCHS["RDNA4"]], ids=repr)
def test_a_new_name_means_to_llvm_what_the_old_one_does(arch, tmp_path):
    """LLVM keeps most old names as aliases, and so shows that each is paired with the right new one."""
    new = {name: line for name, line in working_examples(arch, tmp_path).items() if name in arch.own_names}
    old = {name: line.replace(arch.own_names[name], name) for name, line in new.items()}
    errors = assemble(arch, list(old.values()), tmp_path)
    aliases = [name for name, line in old.items() if line not in errors]
    assert len(aliases) > 0.85 * len(new)

    def code(lines):
        assert not assemble(arch, [lines[name] for name in aliases], tmp_path)
        elf = Elf((tmp_path / "lines.o").read_bytes())
        return elf.contents(elf.section(".text"))

    assert code(old) == code(new)


def test_braces_expand_as_in_a_shell():
    assert expand("a{,b}_{1,2} c") == ["a_1", "a_2", "ab_1", "ab_2", "c"]
