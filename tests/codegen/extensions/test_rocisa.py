"""Fragments made with rocisa, and with TensileInstructions, its pure-Python predecessor.

Neither is on a package registry, so each test runs only where its library is on PYTHONPATH.
"""

import shutil

import pytest

from tests.codegen.extensions.projects import verifies, with_fragment

IMPORTS = {
    "rocisa": """
from rocisa import rocIsa
from rocisa.code import Label, Module, RegSet, ValueSet
from rocisa.container import VCC, sgpr, vgpr
from rocisa.instruction import (
    SCBranchSCC1, SCmpEQU32, SMovB32, SWaitCnt, VCmpGTF32, VCndMaskB32, VMulF32,
)

rocIsa.getInstance().init((9, 4, 2), ASSEMBLER, False)
rocIsa.getInstance().setKernel((9, 4, 2), 64)
""",
    "Tensile.TensileInstructions": """
from Tensile.TensileInstructions import *

TensileInstructions().init((9, 4, 2), ASSEMBLER)
TensileInstructions().setKernelInfo((9, 4, 2), 64)
""",
}
LEAKY_RELU = """
def mine(context):
    module = Module("leaky ReLU")
    module.addComment2("Leaky ReLU")
    module.add(RegSet("v", "vgprScaled", "vgprTmp", 1))
    module.add(ValueSet("Quarter", 0x3E800000, format=1))
    skip = Label("skip", "never taken")
    module.add(SMovB32(dst=sgpr("Tmp"), src="Quarter", comment="the slope"))
    module.add(SCmpEQU32(src0=sgpr("Tmp"), src1=0))
    module.add(SCBranchSCC1(labelName=skip.getLabelName()))
    module.add(SWaitCnt(waitAll=True))
    for index in range(len(context.values)):
        value = vgpr(f"Value+{index}")
        module.add(VMulF32(dst=vgpr("Scaled"), src0=sgpr("Tmp"), src1=value))
        module.add(VCmpGTF32(dst=VCC(), src0=value, src1=0.0))
        module.add(VCndMaskB32(dst=value, src0=vgpr("Scaled"), src1=value, src2=VCC()))
    module.add(skip)
    return module

mine.reference = lambda values: values * (0.25 + 0.75 * (values > 0))
"""


@pytest.mark.parametrize("library", IMPORTS)
@pytest.mark.unobtainable
def test_a_module_builds_and_verifies(tmp_path, capsys, monkeypatch, library):
    pytest.importorskip(library, reason=f"{library} is not importable; it comes with hipBLASLt's source")
    assembler = shutil.which("amdclang++") or shutil.which("clang-22")
    if not assembler:
        pytest.skip(f"{library} probes an assembler, and there is no amdclang++ or clang-22")
    monkeypatch.chdir(tmp_path)  # the probes leave an a.out
    source = f"ASSEMBLER = {assembler!r}\n{IMPORTS[library]}{LEAKY_RELU}"
    with_fragment(tmp_path, source, text="gfx942 bf16 f32 TN 32x32x64 2x1")
    assert verifies(capsys, tmp_path)


def test_anything_that_prints_as_assembly_is_a_fragment(tmp_path, capsys):
    source = """
class Module:
    def __init__(self, count):
        self.count = count

    def __str__(self):
        lines = [f"v_mul_f32 v[vgprValue+{at}], -2.0, v[vgprValue+{at}]" for at in range(self.count)]
        return "/* a block */\\n.align 16\\nlabel_start:  /// here\\n" + "\\n".join(lines) + "\\n"

def mine(context):
    return Module(len(context.values))

mine.reference = lambda values: -2 * values
"""
    with_fragment(tmp_path, source)
    assert verifies(capsys, tmp_path)


@pytest.mark.parametrize(("target", "wait"), [("gfx1100", "s_waitcnt_depctr"), ("gfx1201", "s_wait_alu")])
def test_what_it_prints_for_rdna_builds_and_verifies(tmp_path, capsys, target, wait):
    source = f"""
def mine(context):
    yield "v_mov_b32 v[vgprTmp], 0"
    yield "v_cvt_f16_f32 v[vgprTmp].h, 4.0"
    yield "v_cvt_f16_f32 v[vgprTmp].l, 0.5"
    yield "v_mul_f16 v[vgprTmp].h, -v[vgprTmp].l, v[vgprTmp].h"
    yield "{wait} depctr_va_vdst(0)"
    yield "v_cvt_f32_f16 v[vgprTmp+1], v[vgprTmp].h"
    for value in context.values:
        yield f"v_mul_f32 {{value}}, v[vgprTmp+1], {{value}}"

mine.reference = lambda values: -2 * values
"""
    with_fragment(tmp_path, source, text=f"{target} f16 f16 TN 32x32x32 2x1")
    assert verifies(capsys, tmp_path)
