"""Straight-line code whose operands may be symbolic values, and whose temporaries a pass allocates.

    code = Code()
    code.assign(v(9), LANE % 16 * 128 + WAVE * 4096)
    code.emit("ds_read_b32", v(10), LANE * 4)
    instructions = code.finish()

A value is computed once for each `Code`, so its registers must not change meanwhile, unless by `assign`.
"""

from collections.abc import Iterator
from typing import Any

from subtile.base.rounding import ceil_div
from subtile.codegen.scalars import SCALAR_TEMPORARIES, VECTOR_TEMPORARIES
from subtile.codegen.symbolic import Atom, Sum, Value, symbol, total
from subtile.geometry.arithmetic import log2
from subtile.isa import Instruction, IsaError, Register, op

INLINE_CONSTANTS = range(-16, 65)
_POOLS = {"v": tuple(VECTOR_TEMPORARIES), "s": tuple(SCALAR_TEMPORARIES)}
Instructions = tuple[Instruction, ...]


class Temporary:
    __slots__ = ("file", "last_use", "register")

    def __init__(self, file: str) -> None:
        self.file, self.last_use = file, 0
        self.register: Register | None = None


Place = Register | Temporary | int


class Code:
    def __init__(self) -> None:
        self._steps: list[tuple[str, list[Any], dict[str, Any]]] = []
        self._known: dict[Sum | Atom, Place] = {}

    def emit(self, mnemonic: str, *operands: Any, **details: Any) -> None:
        placed = [*operands]
        for at, operand in enumerate(operands):
            if type(operand) is Sum:
                placed[at] = self.value(operand)
        for operand in placed:
            if type(operand) is Temporary:
                operand.last_use = len(self._steps)
        self._steps.append((mnemonic, placed, details))

    def compute(self, mnemonic: str, *sources: Any) -> Temporary:
        """Emit one instruction, with its result in a new temporary."""
        result = Temporary(mnemonic[0])
        self.emit(mnemonic, result, *sources)
        return result

    def scalar(self, mnemonic: str, *sources: Any) -> Any:
        """Emit one instruction, and give its result as a symbol for further arithmetic."""
        return symbol(self.compute(mnemonic, *sources))

    def shifted(self, value: Sum, count: Register) -> Place:
        """Compute `value >> count`, once."""
        key = Atom("shifted", value, count, value.most, value.per_lane)
        if key not in self._known:
            shift = ("v_lshrrev_b32", count, value) if value.per_lane else ("s_lshr_b32", value, count)
            self._known[key] = self.compute(*shift)
        return self._known[key]

    def assign(self, destination: Register, value: Value, note: str = "") -> None:
        steps = len(self._steps)
        place = self.value(value)
        fresh = len(self._steps) > steps and self._steps[-1][1][0] is place
        if fresh and isinstance(place, Temporary) and place.file == destination.file.replace("special", "s"):
            self._steps[-1][1][0], self._steps[-1][2]["note"] = destination, note
            self._known = {key: known for key, known in self._known.items() if known is not place}
        elif place is not destination:
            self.emit("v_mov_b32" if destination.file == "v" else "s_mov_b32", destination, place, note=note)
        if _mentions(value, destination):
            self._known.clear()

    def value(self, value: Value) -> Place:
        if isinstance(value, int):
            return value
        if value not in self._known:
            self._known[value] = self._vector_sum(value) if value.per_lane else self._scalar_sum(value)
        return self._known[value]

    def vector(self, value: Value) -> Place:
        """Put the value in a VGPR, even if all lanes agree."""
        place = self.value(value)
        return place if _file(place) == "v" else self.compute("v_mov_b32", place)

    def hole(self, *operands: Any) -> None:
        """Keep these operands ready at this point, for an instruction that a template spells."""
        self.emit("", *operands)

    def finish(self) -> Instructions:
        return tuple([op[mnemonic](*operands, **details) for mnemonic, operands, details in self._placed()])

    def finish_holes(self) -> list[tuple[Instructions, list[Any]]]:
        """List each hole's operands, after the instructions since the last. A hole ends the code."""
        holes, before = [], []
        for mnemonic, operands, details in self._placed():
            if mnemonic:
                before.append(op[mnemonic](*operands, **details))
            else:
                holes.append((tuple(before), operands))
                before = []
        assert not before
        return holes

    def _placed(self) -> Iterator[tuple[str, list[Any], dict[str, Any]]]:
        """Give each temporary the register that has been free the longest, which spares nops."""
        free = {file: list(registers) for file, registers in _POOLS.items()}
        for position, (mnemonic, operands, details) in enumerate(self._steps):
            placed = operands[:]
            for at in range(len(operands) - 1, -1, -1):
                if type(temporary := operands[at]) is not Temporary:
                    continue
                if temporary.register is None:
                    if not free[temporary.file]:
                        raise IsaError(
                            f"{mnemonic}: an address needs more temporary registers than there are"
                        )
                    temporary.register = free[temporary.file].pop(0)
                if temporary.last_use == position and operands.index(temporary) == at:
                    free[temporary.file].append(temporary.register)
                placed[at] = temporary.register
            yield mnemonic, placed, details

    def _scalar_sum(self, value: Sum) -> Place:
        result: Place | None = None
        for atom, factor in sorted(value.terms, key=lambda term: term[1] < 0):
            term = self._atom(atom)
            if factor == -1 and result is not None:
                result = self.compute("s_sub_i32", result, term)
            elif factor in (2, 4, 8, 16) and result is not None:
                result = self.compute(f"s_lshl{log2(factor)}_add_u32", term, result)
            else:
                term = term if factor == 1 else self.compute("s_mul_i32", term, factor)
                result = term if result is None else self.compute("s_add_i32", result, term)
        assert result is not None
        return self.compute("s_add_i32", result, value.constant) if value.constant else result

    def _vector_sum(self, value: Sum) -> Place:
        per_lane = [term for term in value.terms if term[0].per_lane]
        uniform = total([term for term in value.terms if not term[0].per_lane], value.constant)
        if value.constant and uniform != value.constant:
            # Sums that differ only in their constant then share everything else.
            return self.compute("v_add_u32", value.constant, self.value(value - value.constant))
        result: Place | None = None if uniform == 0 else self.value(uniform)
        for atom, factor in sorted(per_lane, key=lambda term: abs(term[1]) != 1):
            term = self._atom(atom)
            shifts = factor > 1 and factor.bit_count() == 1
            if shifts and result is not None and (not isinstance(result, int) or result in INLINE_CONSTANTS):
                result = self.compute("v_lshl_add_u32", term, log2(factor), result)
                continue
            if abs(factor) > 1:
                term = self._scaled(term, abs(factor), atom.most)
            if factor < 0:
                result = self.compute("v_sub_u32", result or 0, term)
            else:
                result = term if result is None else self.compute("v_add_u32", result, term)
        assert result is not None
        return result

    def _scaled(self, term: Place, factor: int, most: int) -> Place:
        if factor.bit_count() == 1:
            return self.compute("v_lshlrev_b32", log2(factor), term)
        if max(most, factor) < 1 << 24:
            return self.compute("v_mul_u32_u24", factor, term)
        return self.compute("v_mul_lo_u32", term, self.compute("s_mov_b32", factor))

    def _atom(self, atom: Atom) -> Place:
        if atom.kind == "register":
            place: Place = atom.left
            return place
        if atom not in self._known:
            self._known[atom] = getattr(self, f"_{atom.kind}")(atom)
        return self._known[atom]

    def _mul(self, atom: Atom) -> Place:
        return self.compute("v_mul_lo_u32" if atom.per_lane else "s_mul_i32", atom.left, atom.right)

    def _xor(self, atom: Atom) -> Place:
        sources = sorted(map(self.value, (atom.left, atom.right)), key=lambda place: _file(place) == "v")
        return self.compute("v_xor_b32" if atom.per_lane else "s_xor_b32", *sources)

    def _div(self, atom: Atom) -> Place:
        quotient, divisor = self.value(atom.left), atom.right
        shift = log2(divisor)
        if divisor.bit_count() > 1:
            # The rounded-up reciprocal is exact for dividends below 2**31.
            reciprocal: Place = ceil_div(1 << (32 + shift), divisor)
            if atom.per_lane:
                quotient = self.compute("v_mul_hi_u32", quotient, self.compute("s_mov_b32", reciprocal))
            else:
                quotient = self.compute("s_mul_hi_u32", quotient, reciprocal)
        if atom.per_lane:
            return self.compute("v_lshrrev_b32", shift, quotient)
        return self.compute("s_lshr_b32", quotient, shift)

    def _mod(self, atom: Atom) -> Place:
        dividend, modulus = atom.left, atom.right
        if modulus.bit_count() > 1:
            return self.value(dividend - dividend // modulus * modulus)
        if not atom.per_lane:
            return self.compute("s_and_b32", dividend, modulus - 1)
        match dividend.terms, dividend.constant:
            case [(Atom("div", inner, divisor), 1)], 0 if divisor.bit_count() == 1:
                return self.compute("v_bfe_u32", inner, log2(divisor), log2(modulus))
        return self.compute("v_and_b32", modulus - 1, dividend)


def _file(place: Place) -> str:
    return "" if isinstance(place, int) else place.file


def _mentions(value: Any, register: Register) -> bool:
    if not isinstance(value, Sum):
        return value is register
    return any(_mentions(atom.left, register) or _mentions(atom.right, register) for atom, _ in value.terms)
