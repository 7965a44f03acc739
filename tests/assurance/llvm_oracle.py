"""Asks LLVM's hazard recognizer which wait states a piece of assembly lacks.

The recognizer works on machine IR. `llvm-mc -show-inst` prints each instruction's opcode and operands in
that order, so the translation is mechanical. Whatever the pass then adds is a missing wait state or guard.
On gfx1250, whose replay needs waits of its own, the pass that inserts waits is asked too.
"""

import re
import shutil
import subprocess
from functools import cache
from itertools import count, takewhile
from typing import NamedTuple

import pytest

from tests.assurance.counters import counts_in

LLC, LLVM_MC = shutil.which("llc-22"), shutil.which("llvm-mc-22")
needs_llvm = pytest.mark.skipif(
    not (LLC and LLVM_MC), reason="LLVM's hazard recognizer needs llc-22 and llvm-mc-22: install llvm-22"
)

FILLER = "s_setprio 0"  # takes one wait state and does nothing else

_BRANCH = re.compile(r"(s_c?branch\w*) (\.L\S+)")
_MARK = re.compile(r"<mcsymbol f\d+_(\d+)>")
_RESULTS = {
    r"S_(NOP|WAIT|BARRIER|ENDPGM|C?BRANCH|CMP|BITCMP|SETPRIO|SLEEP)|V_NOP|V_CMPX?_.*_(e32|dpp)": 0,
    r"DS_(WRITE|STORE)|(BUFFER|GLOBAL)_STORE|BUFFER_LOAD_.*_LDS_": 0,
    r"BUFFER_(WB|INV|GL)|GLOBAL_(INV|WB|PREFETCH)|TENSOR_|S_SET(REG|_VGPR_MSB)": 0,
    r"V_(PERMLANE\d+_)?SWAP|V_(ADD|SUB|SUBREV)_CO_U32_e64|V_(ADDC|SUBB|SUBBREV)_U32_e64": 2,
    r"V_MAD_[UI]64|V_DIV_SCALE": 2,
}


# The assembler lets this read start on an odd register, and machine IR does not. A wider one stands in.
_ODD_READ = re.compile(r"ds_read_b96_tr_b6 v\[(\d*[13579]):(\d+)\]")
_OPCODES = {}  # as LLVM has taught us: encoded name -> [name in machine IR, its implicit operands]
VGPRS = re.compile(r"\bv(?:(\d+)\b|\[(\d+)(?:-\d+)?(?::(\d+)(?:-\d+)?)?\])")  # v[300-256] is v300
_STAND_IN_STEP = 32
# These wait for xcnt. Triton's kernels rely on that, but LLVM 22 has to be told.
_DRAINS = ("s_branch", "s_cbranch", "s_barrier", "s_set_vgpr_msb")
_ENTRY = "machineFunctionInfo: {isEntryFunction: true}"
# The pass that inserts waits also sets the replay mode, and drains a counter before a loop for speed.
_OPTIONAL = re.compile(
    r"S_SETREG_IMM32_B32 1, 1601, [^<\n]*$|S_WAIT_(DS|LOAD)\w+ 0$(?=\s+(bb|S_C?BRANCH))", re.MULTILINE
)


class Missing(NamedTuple):
    position: int  # among the instructions
    instruction: str
    wait_states: int


def statements(code):
    """Labels and instructions, without comments. They start where firmware that preloads arguments does."""
    code = code.rpartition(".Lpreloaded:")[2]
    return [text for line in code.split("\n") if (text := " ".join(line.partition("//")[0].split()))]


def missing_wait_states(target, codes):
    """For each piece of code, the instructions that LLVM would put more wait states in front of."""
    programs = [statements(code) for code in codes]
    translator = _translator(target)
    translator.learn(text for program in programs for text in program if not text.endswith(":"))
    result = _recognize(target, [translator.body(*each) for each in enumerate(programs)])
    assert not result.returncode, result.stderr[max(result.stderr.find("***"), 0) :][:2000]
    bodies = result.stdout.split("\nbody:")[1:]
    return [_added(program, body) for program, body in zip(programs, bodies, strict=True)]


def _added(program, body):
    """Our own instructions are marked with their positions, so what has no mark is LLVM's.

    It merges and tightens waits for counters, so those are compared by what they ask for.
    """
    texts = [text for text in program if not text.endswith(":")]
    found, added, waits = [], 0, []
    body = _OPTIONAL.sub("", body.partition("\n...")[0])
    for line in re.findall(r"^ +((?:\$|[A-Z]|early-clobber).*)", body, re.MULTILINE):
        if re.match(r"S_WAIT_\w+CNT ", line):
            waits += counts_in(line.partition(",")[0].lower()).items()
            continue
        if not (mark := _MARK.search(line)):
            added += int(line.split()[1]) + 1 if line.startswith("S_NOP") else 1
            continue
        position = int(mark[1])
        text = texts[position]
        added += any(not _is_waited_for(texts, position, *wait) for wait in waits)
        waits = []
        if line.startswith("S_WAITCNT_DEPCTR"):  # LLVM merges a guard into one of ours
            added += int(line.split()[1].rstrip(",")) & 0xFFFF != int(text.split()[1], 0)
        if added and not text.startswith("s_nop"):
            found.append(Missing(position, text, added))
            added = 0
    return found


def _is_waited_for(texts, position, name, most):
    """LLVM asks for 62 where 63 or more have followed, though a full counter stalls the wave."""
    if most >= 62 or (name == "x" and texts[position].startswith(_DRAINS)):
        return True
    before = takewhile(
        lambda text: text.startswith("s_wait"), (texts[at] for at in reversed(range(position)))
    )
    return any(counts_in(text).get(name, 63) <= most for text in before)


def _recognize(target, bodies):
    functions = "".join(
        f"---\nname: f{number}\n{_ENTRY}\nbody: |\n{body}\n...\n" for number, body in enumerate(bodies)
    )
    # Only in a kernel does LLVM trust the scalar registers on entry. It is one line, to keep the count easy.
    kernels = " ".join(
        f"define amdgpu_kernel void @f{number}() {{ ret void }}" for number in range(len(bodies))
    )
    waits = "si-insert-waitcnts," * (target == "gfx1250")
    passes = f"-run-pass={waits}post-RA-hazard-rec,amdgpu-wait-sgpr-hazards"
    return _run(
        [LLC, "-mtriple=amdgcn-amd-amdhsa", "-x=mir", passes], target, f"--- |\n  {kernels}\n...\n{functions}"
    )


def _run(command, target, text):
    command = [*command, f"-mcpu={target}", "-o", "-"]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=False)


class _Translator:
    """Remembers each instruction's machine IR."""

    def __init__(self, target):
        self._target = target
        self._lines = {}

    def body(self, function, program):
        blocks, numbers = [[]], {}
        for text in program:
            if text.endswith(":"):
                numbers[text[:-1]] = len(blocks)
            else:
                blocks[-1].append(text)
            if text.endswith(":") or text.startswith(("s_branch", "s_cbranch", "s_endpgm")):
                blocks.append([])
        lines, positions = [], count()
        for number, block in enumerate(blocks):
            lines.append(f"  bb.{number}:")
            for text in block:
                mark = f"pre-instr-symbol <mcsymbol f{function}_{next(positions)}>"
                line = self._lines[text] + (" " if self._lines[text].endswith(" ") else ", ") + mark
                if self._target == "gfx1250" and text.startswith(_DRAINS):
                    lines.append("    S_WAIT_XCNT 0")
                branch = _BRANCH.fullmatch(text)
                lines.append(line.replace("%bb.0", f"%bb.{numbers[branch[2]]}") if branch else line)
        return "\n".join(lines)

    def learn(self, texts):
        new = [text for text in dict.fromkeys(texts) if text not in self._lines]
        source = _ODD_READ.sub(lambda m: f"ds_read_b128 v[{int(m[1]) - 1}:{m[2]}]", "\n".join(new))
        source, moves = _with_stand_ins(source)
        shown = _run([LLVM_MC, "-triple=amdgcn-amd-amdhsa", "-show-inst"], self._target, source)
        assert not shown.returncode, shown.stderr[:2000]
        decoded = [_decode(part) for part in shown.stdout.split("<MCInst #")[1:]]
        self._learn_opcodes({name: operands for name, operands in decoded if name not in _OPCODES})
        for text, each, move in zip(new, decoded, moves, strict=False):
            self._lines[text] = re.sub(r"(?<=vgpr)\d+", move, self._line(*each))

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
            names = names[(int(found[1]) - 4) // 8 :]  # each function has eight lines
            opcode = _OPCODES[names[0]]
            if found[2].startswith("missing"):
                opcode[1].append(found[3])
            elif opcode[0].endswith("_e64"):  # RDNA renamed it; the encoded opcode has the same flags
                opcode[0] = names[0]
            else:
                assert opcode[0] != names[0], complaint
                opcode[0] += "_e64"

    def _line(self, name, operands):
        opcode, implicit = _OPCODES[name]
        written = next((number for pattern, number in _RESULTS.items() if re.match(pattern, opcode)), 1)
        results = ", ".join(operands[:written]) + " = " if written else ""
        return f"    {results}{opcode} {', '.join(operands[written:] + implicit)}"


_translator = cache(_Translator)


def _with_stand_ins(source):
    """The assembler knows 256 VGPRs and machine IR 1,024. Give low ones, and for each line the way back."""
    lines, moves = [], []
    for text in source.split("\n"):
        runs = (
            list(dict.fromkeys(match[0] for match in VGPRS.finditer(text)))
            if re.search(r"\d-\d", text)
            else []
        )
        numbers = {}
        for place, run in enumerate(runs):
            one, first, last = VGPRS.fullmatch(run).groups()
            real = range(int(one or first), int(one or last or first) + 1)
            # From the top, or 16-bit opcodes would take an encoding that machine IR keeps for low registers.
            start = 256 - _STAND_IN_STEP * (place + 1) + real[0] % 4
            numbers |= {str(low): str(high) for low, high in enumerate(real, start)}
            runs[place] = run, f"v[{start}:{start + len(real) - 1}]"
        lines.append(VGPRS.sub(lambda match, low=dict(runs): low.get(match[0], match[0]), text))
        moves.append(lambda match, numbers=numbers: numbers.get(match[0], match[0]))
    return "\n".join(lines), moves


def _decode(shown):
    name, operands = shown.split()[1].rstrip(">"), []
    for kind, value in re.findall(r"<MCOperand (\w+):([^>]*)>", shown):
        register = "$" + re.sub(r"_(gfxpre11|gfx11plus|gfx9plus|vi)$", "", value).lower()
        operands.append({"Reg": register, "Imm": value, "Expr": "%bb.0"}[kind])
    if re.match(r"S_(MOVK|ADDK|MULK|CMPK_\w+_I32)", name):  # machine IR has these 16 bits signed
        operands[-1] = str((int(operands[-1]) & 0xFFFF ^ 0x8000) - 0x8000)
    if name.startswith("BUFFER_ATOMIC"):  # the assembler adds a swizzle bit, which only loads and stores have
        operands.pop()
    return name, operands


def _pseudo_opcode(name):
    """Code generation knows an opcode without the suffix for its encoding."""
    if mfma := re.fullmatch(r"(V_MFMA\w+)_gfx9[04][0a]_([av])cd", name):
        return mfma[1] + ("_e64" if mfma[2] == "a" else "_vgprcd_e64")
    name = re.sub(r"_(vi|gfx9|gfx90a|gfx940|gfx950|gfx11|gfx12|gfx1250)$", "", name).replace(
        "_twoaddr", "_threeaddr"
    )
    name = re.sub(r"^V_WMMA_SCALE\w+_w32$", r"\g<0>_threeaddr", name)
    return re.sub(r"^V_(ADDC|SUBB|SUBBREV)_CO_", r"V_\1_", name)
