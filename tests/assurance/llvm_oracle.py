"""Asks LLVM's hazard recognizer which wait states a piece of assembly lacks.

The recognizer works on machine IR. `llvm-mc -show-inst` prints each instruction's opcode and operands in
that order, so the translation is mechanical. Every `S_NOP` that the pass then adds is a missing wait state.
"""

import re
import shutil
import subprocess
from functools import cache
from typing import NamedTuple

import pytest

LLC, LLVM_MC = shutil.which("llc-22"), shutil.which("llvm-mc-22")
needs_llvm = pytest.mark.skipif(
    not (LLC and LLVM_MC), reason="LLVM's hazard recognizer needs llc-22 and llvm-mc-22: install llvm-22"
)

FILLER = "s_setprio 0"  # takes one wait state and does nothing else

_BRANCH = re.compile(r"(s_c?branch\w*) (\.L\S+)")
_RESULTS = {
    r"S_(NOP|WAITCNT|BARRIER|ENDPGM|C?BRANCH|CMP|BITCMP|SETPRIO|SLEEP)|V_NOP|V_CMPX?_.*_(e32|dpp)": 0,
    r"DS_WRITE|(BUFFER|GLOBAL)_STORE|BUFFER_LOAD_.*_LDS_": 0,
    r"V_(PERMLANE\d+_)?SWAP|V_(ADD|SUB|SUBREV)_CO_U32_e64|V_(ADDC|SUBB|SUBBREV)_U32_e64": 2,
    r"V_MAD_[UI]64|V_DIV_SCALE": 2,
}


_OPCODES = {}  # as LLVM has taught us: encoded name -> [name in machine IR, its implicit operands]


class Missing(NamedTuple):
    position: int  # among the instructions
    instruction: str
    wait_states: int


def statements(code):
    """Labels and instructions, without comments."""
    return [text for line in code.split("\n") if (text := " ".join(line.partition("//")[0].split()))]


def missing_wait_states(target, codes):
    """For each piece of code, the instructions that LLVM would put more wait states in front of."""
    programs = [statements(code) for code in codes]
    translator = _translator(target)
    translator.learn(text for program in programs for text in program if not text.endswith(":"))
    result = _recognize(target, [translator.body(program) for program in programs])
    assert not result.returncode, result.stderr[:2000]
    bodies = result.stdout.split("\nbody:")[1:]
    return [_added(program, body) for program, body in zip(programs, bodies, strict=True)]


def _added(program, body):
    texts = [text for text in program if not text.endswith(":")]
    printed = re.findall(r"^    ((?:\$|[A-Z]|early-clobber).*)", body.partition("\n...")[0], re.MULTILINE)
    pairs = zip(_nops_before(texts), _nops_before(printed), strict=True)
    return [Missing(at, texts[at], theirs - ours) for (at, ours), (_, theirs) in pairs if theirs > ours]


def _nops_before(texts):
    """The position of each instruction but the nops, and the wait states of the nops just before it."""
    wait_states = 0
    for position, text in enumerate(texts):
        if text.lower().startswith("s_nop"):
            wait_states += int(text.split()[1], 0) + 1
        else:
            yield position, wait_states
            wait_states = 0


def _recognize(target, bodies):
    functions = "".join(f"---\nname: f{number}\nbody: |\n{body}\n...\n" for number, body in enumerate(bodies))
    return _run(
        [LLC, "-mtriple=amdgcn-amd-amdhsa", "-x=mir", "-run-pass=post-RA-hazard-rec"], target, functions
    )


def _run(command, target, text):
    command = [*command, f"-mcpu={target}", "-o", "-"]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=False)


class _Translator:
    """Remembers each instruction's machine IR."""

    def __init__(self, target):
        self._target = target
        self._lines = {}

    def body(self, program):
        blocks, numbers = [[]], {}
        for text in program:
            if text.endswith(":"):
                numbers[text[:-1]] = len(blocks)
            else:
                blocks[-1].append(text)
            if text.endswith(":") or text.startswith(("s_branch", "s_cbranch", "s_endpgm")):
                blocks.append([])
        lines = []
        for number, block in enumerate(blocks):
            lines.append(f"  bb.{number}:")
            for text in block:
                line = self._lines[text]
                branch = _BRANCH.fullmatch(text)
                lines.append(line.replace("%bb.0", f"%bb.{numbers[branch[2]]}") if branch else line)
        return "\n".join(lines)

    def learn(self, texts):
        new = [text for text in dict.fromkeys(texts) if text not in self._lines]
        shown = _run([LLVM_MC, "-triple=amdgcn-amd-amdhsa", "-show-inst"], self._target, "\n".join(new))
        assert not shown.returncode, shown.stderr[:2000]
        decoded = [_decode(part) for part in shown.stdout.split("<MCInst #")[1:]]
        self._learn_opcodes({name: operands for name, operands in decoded if name not in _OPCODES})
        self._lines.update((text, self._line(*each)) for text, each in zip(new, decoded, strict=True))

    def _learn_opcodes(self, examples):
        """The machine IR parser names each implicit operand that is missing, one complaint at a time."""
        for name in examples:
            usual = ["implicit $mode", "implicit $exec"] if name.startswith(("V_", "DS_", "BUFFER_")) else []
            _OPCODES[name] = [_pseudo_opcode(name), usual]
        names = list(examples)
        while names:
            bodies = [f"  bb.0:\n{self._line(name, examples[name])}\n  bb.1:" for name in names]
            complaint = _recognize(self._target, bodies).stderr
            found = re.search(
                r":(\d+):\d+: (missing implicit register operand|unknown .* name) '(.*)'", complaint
            )
            if not found:
                assert not complaint, complaint
                return
            names = names[(int(found[1]) - 1) // 7 :]  # each function has seven lines
            opcode = _OPCODES[names[0]]
            if found[2].startswith("missing"):
                opcode[1].append(found[3])
            else:
                assert not opcode[0].endswith("_e64"), complaint
                opcode[0] += "_e64"

    def _line(self, name, operands):
        opcode, implicit = _OPCODES[name]
        count = next((count for pattern, count in _RESULTS.items() if re.match(pattern, opcode)), 1)
        results = ", ".join(operands[:count]) + " = " if count else ""
        return f"    {results}{opcode} {', '.join(operands[count:] + implicit)}"


_translator = cache(_Translator)


def _decode(shown):
    name, operands = shown.split()[1].rstrip(">"), []
    for kind, value in re.findall(r"<MCOperand (\w+):([^>]*)>", shown):
        register = "$" + re.sub(r"_(gfxpre11|vi)$", "", value).lower()
        operands.append({"Reg": register, "Imm": value, "Expr": "%bb.0"}[kind])
    if re.match(r"S_(MOVK|ADDK|MULK|CMPK_\w+_I32)", name):  # machine IR has these 16 bits signed
        operands[-1] = str((int(operands[-1]) & 0xFFFF ^ 0x8000) - 0x8000)
    if name.startswith("BUFFER_ATOMIC"):  # the assembler adds a swizzle bit, which only loads and stores have
        operands.pop()
    return name, operands


def _pseudo_opcode(name):
    """Code generation knows an opcode without the suffix for its encoding."""
    if mfma := re.fullmatch(r"(V_MFMA\w+)_gfx940_([av])cd", name):
        return mfma[1] + ("_e64" if mfma[2] == "a" else "_vgprcd_e64")
    name = re.sub(r"_(vi|gfx9|gfx90a|gfx940|gfx950)$", "", name)
    return re.sub(r"^V_(ADDC|SUBB|SUBBREV)_CO_", r"V_\1_", name)
