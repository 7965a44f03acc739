"""Turns the portable spelling into an architecture's own, and refuses what the architecture lacks.

Templates, fragments and the generator all write gfx942's names, with register pairs for lane masks, and the
pseudo-instructions of `target/opcodes/scalar.py`. For RDNA4, say:

    v_cmp_lt_f32 vcc, v1, v2                          v_cmp_lt_f32 vcc_lo, v1, v2
    s_and_saveexec_mask s[4:5], vcc                   s_and_saveexec_b32 s4, vcc_lo
    buffer_load_dword v1, v2, s[0:3], 0 offen nt      buffer_load_b32 v1, v2, s[0:3], null offen th:TH_LOAD_NT

An instruction is first expanded to ones that the architecture has, and each of those is then respelled.
"""

from collections.abc import Sequence
from functools import cache

from subtile.base import memo
from subtile.codegen.passes.counts import spell_wait, written_counts
from subtile.codegen.passes.flow import Block, block_of
from subtile.isa import EXEC, VCC, Instruction, IsaError, Item, Register, Trait, await_, op, parse, s
from subtile.isa.instruction import OFFSET, Operand, mask_of, with_origin
from subtile.isa.opcodes import effects_of
from subtile.isa.registers import AGPR_MASK, ALL_FILLS, low_half
from subtile.target import Arch
from subtile.target.opcodes import opcodes

WORKGROUP_ID = s(2)  # in every kernel, whatever the hardware does
SPARE = s(104, 2)  # for the passes, on an architecture whose descriptor declares them
_CACHE_BITS = ("sc0", "sc1", "nt")
_BARRIER_OF_WORKGROUP = -1


def lower(blocks: list[Block], arch: Arch) -> list[Block]:
    lowered = [_lower_block(block, arch) for block in blocks]
    if arch.workgroup_id == WORKGROUP_ID.text:
        return lowered
    return [block_of((op.s_mov_b32(WORKGROUP_ID, arch.workgroup_id, note="the workgroup's id"),)), *lowered]


@memo.per_block
def _lower_block(block: Block, arch: Arch) -> Block:
    if _is_at_home(block, arch):
        return block
    items: list[Item] = []
    for item in block.items:
        items += _lower(item, arch) if type(item) is Instruction else (item,)
    return block_of(tuple(items))


def _is_at_home(block: Block, arch: Arch) -> bool:
    """Say whether the architecture has the portable spelling, and all of the block's opcodes."""
    if arch.renames or block.traits & Trait.PSEUDO:
        return False
    return all(map(arch.has, {each.effects.name for each in block.instructions}))


@memo.per_line
def _lower(instruction: Instruction, arch: Arch) -> tuple[Instruction, ...]:
    try:
        parts = _expand(instruction, arch)
        return tuple(each if each.traits & Trait.AWAIT else _respell(each, arch) for each in parts)
    except IsaError as error:
        raise IsaError(f"`{instruction}`: {error}") from None


def _expand(instruction: Instruction, arch: Arch) -> Sequence[Instruction]:
    name, operands, note = instruction.effects.name, instruction.operands, instruction.note
    if name in ("fence_release", "fence_acquire"):
        text = arch.release if name == "fence_release" else arch.acquire
        parts = [_with(each, note=name) for each in parse(text) if type(each) is Instruction]
        return [with_origin(each, Trait.FROM_FENCE) for each in parts]
    if name == "fence_stores":
        counts = {place: 0 for place, each in enumerate(arch.counters) if each.counts & Trait.STORE}
        return [with_origin(each, Trait.FROM_FENCE) for each in spell_wait(counts, arch, name)]
    if instruction.traits & Trait.BARRIER and not arch.has(name):
        return _barrier(instruction)
    if name == "s_waitcnt" and not any(counter.wait == name for counter in arch.counters):
        return spell_wait(written_counts(instruction, arch), arch, note) or [await_(0)]
    if pseudo := _mask_operation(instruction):
        return [_on_masks(pseudo, instruction, arch)]
    if name.startswith("v_cmpx_") and not arch.cmpx_writes_mask:
        # A compare gives 0 in lanes that are off.
        compare = _with(instruction, mnemonic=instruction.mnemonic.replace("cmpx", "cmp"))
        return [compare, *_expand(op.s_mov_mask(EXEC, operands[0], note=note), arch)]
    if name == "v_mov_b64" and not arch.has(name):
        return _move_halves(instruction)
    is_replayed = name.startswith("s_load") and arch.hazards.translation_wait
    if is_replayed and instruction.writes & mask_of(operands[1]):
        load = _with(instruction, operands=(operands[0], SPARE, *operands[2:]))
        return [op.s_mov_b64(SPARE, operands[1], note="a replay reads the address again"), load]
    if name == "s_endpgm" and arch.has("tensor_load_to_lds"):  # LDS must not pass on with loads under way
        return [await_(ALL_FILLS), instruction]
    return [instruction]


def _barrier(instruction: Instruction) -> list[Instruction]:
    """Split a whole barrier where the architecture has halves, or the reverse."""
    note = instruction.note
    if instruction.mnemonic == "s_barrier":
        signal = op.s_barrier_signal(_BARRIER_OF_WORKGROUP, lds=instruction.lds, note=note)
        return [signal, op.s_barrier_wait(_BARRIER_OF_WORKGROUP)]
    if instruction.mnemonic == "s_barrier_signal":
        return [await_(instruction.reads)]
    whole = Instruction("s_barrier", (), note=note)
    whole.reads = whole.touches = 0  # its signal has waited
    return [whole]


def _mask_operation(instruction: Instruction) -> str | None:
    """Name the pseudo-instruction that this is, or stands for by using EXEC or VCC as 64 bits."""
    name = instruction.effects.name
    if instruction.traits & Trait.PSEUDO:
        return name
    if name.endswith(("_b64", "_u64")) and instruction.traits & Trait.SALU:
        pseudo = name[:-3] + "mask"
        special = (
            instruction.writes & EXEC.mask or EXEC in instruction.operands or VCC in instruction.operands
        )
        return pseudo if special and pseudo in opcodes() else None
    return None


def _on_masks(pseudo: str, instruction: Instruction, arch: Arch) -> Instruction:
    kind = "u" if pseudo.startswith("s_cmp_") else "b"
    operands = _masks_narrowed(_with(instruction, mnemonic=pseudo), arch)
    return _with(
        instruction, mnemonic=f"{pseudo.removesuffix('mask')}{kind}{arch.wave_size}", operands=operands
    )


def _masks_narrowed(instruction: Instruction, arch: Arch) -> tuple[Operand, ...]:
    if arch.wave_size == 64 or not _has_masks(instruction.mnemonic):
        return instruction.operands
    return tuple(
        low_half(operand) if slot.lane_mask and isinstance(operand, Register) else operand
        for operand, slot in zip(instruction.operands, instruction.slots, strict=True)
    )


@cache
def _has_masks(mnemonic: str) -> bool:
    return any(slot.lane_mask for form in effects_of(mnemonic).forms.values() for slot in form)


def _move_halves(move: Instruction) -> list[Instruction]:
    match move.operands:
        case Register() as result, Register(file="v" | "s") as source if not move.modifiers:
            halves: Sequence[Operand] = list(source)
        case Register() as result, int(value) if -16 <= value < 1 << 31:
            halves = value, value >> 32
        case _:
            raise IsaError(
                "this architecture lacks it, and two moves stand in only for registers and integers"
            )
    return [op.v_mov_b32(*pair, note=move.note) for pair in zip(result, halves, strict=True)]


def _respell(instruction: Instruction, arch: Arch) -> Instruction:
    if reason := _objection(instruction, arch):
        raise IsaError(reason)
    name, suffix = instruction.effects.name, instruction.effects.suffix
    operands, modifiers = _masks_narrowed(instruction, arch), instruction.modifiers
    if instruction.traits & (Trait.LOAD | Trait.STORE | Trait.TENSOR):
        modifiers = _cache_bits(instruction, arch)
        soffset = operands[-1]
        if name.startswith("buffer_") and not arch.constant_soffset and isinstance(soffset, int):
            operands, modifiers = (*operands[:-1], "null"), _offset_added(modifiers, soffset)
    if name not in arch.own_names and (operands, modifiers) == (instruction.operands, instruction.modifiers):
        return instruction
    own_name = arch.own_names.get(name, name) + suffix
    spelled = Instruction(
        instruction.mnemonic, operands, modifiers, instruction.note, instruction.lds, own_name
    )
    spelled.traits |= instruction.traits & Trait.FROM_FRAGMENT
    return spelled


def _objection(instruction: Instruction, arch: Arch) -> str | None:
    name, traits = instruction.effects.name, instruction.traits
    if not arch.has(name):
        return f"{arch} has no {name}"
    if traits & Trait.SDWA and not arch.sdwa:
        return f"{arch} has no SDWA; shift or mask in an instruction of its own"
    if traits & Trait.TO_LDS and not (arch.loads_to_lds or traits & Trait.TENSOR):
        return f"{arch} cannot load straight into LDS"
    if name == "s_set_vgpr_msb":
        return "name the whole register, such as v300: a pass switches the banks"
    if instruction.touches & AGPR_MASK and not arch.agprs:
        return f"{arch} has no AGPRs"
    if traits & Trait.VALU and instruction.writes & EXEC.mask and not arch.cmpx_writes_mask:
        return f"on {arch}, write the mask to VCC or SGPRs, and move it to EXEC from there"
    if name in arch.hazards.no_overlap and mask_of(instruction.operands[0]) & instruction.reads:
        return f"on {arch} it goes wrong if its result shares a register with a source"
    return None


def _cache_bits(access: Instruction, arch: Arch) -> str:
    """Replace gfx942's cache bits among the modifiers. An architecture's own are left as they are."""
    if arch.cache_bits is None:
        return access.modifiers
    load, store, atomic = arch.cache_bits
    table = atomic if access.traits & Trait.ATOMIC else store if access.traits & Trait.STORE else load
    words = access.modifiers.split()
    scope = " ".join(bit for bit in ("sc0", "sc1") if bit in words)
    kept = [word for word in words if word not in _CACHE_BITS]
    added = f"{table.get('nt', '') if 'nt' in words else ''} {table.get(scope, '')}".split()
    fields = {word.partition(":")[0] for word in kept}
    return " ".join(kept + [word for word in dict.fromkeys(added) if word.partition(":")[0] not in fields])


def _offset_added(modifiers: str, constant: int) -> str:
    if not constant:
        return modifiers
    if OFFSET.search(modifiers):
        return OFFSET.sub(lambda offset: f"offset:{int(offset[1], 0) + constant}", modifiers)
    words = modifiers.split()
    flags = [word for word in words if word in ("idxen", "offen")]
    return " ".join([*flags, f"offset:{constant}", *(word for word in words if word not in flags)])


def _with(
    instruction: Instruction, mnemonic: str = "", operands: tuple[Operand, ...] | None = None, note: str = ""
) -> Instruction:
    return op[mnemonic or instruction.mnemonic](
        *(operands or instruction.operands),
        mods=instruction.modifiers,
        note=note or instruction.note,
        lds=instruction.lds,
    )
