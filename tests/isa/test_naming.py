import pytest

from subtile.isa import IsaError, RegisterName, a, s, v, with_register_names
from tests.isa.test_parser import assembled
from tests.kernels import code_of, solution

CODE = """\
  v_fma_f32 v4, -v5, |v9|, s2 // v4 is prose here
// ---- Sums
  ds_read_b128 v[4:7], v1
.Lend:
  s_waitcnt lgkmcnt(0) // for v[4:7]
  v_pk_add_f32 v[4:5], v[6:7], v[8:9]"""


def test_each_name_holds_from_its_place_until_another_takes_its_registers():
    names = [
        RegisterName("inputs", v(4, 6), meaning="two\nlines"),
        RegisterName("last", v(9)),
        RegisterName("acc", v(4, 4), "Sums"),
        RegisterName("acc", v(6, 4), "end"),
        RegisterName("unused", v(1), "a dropped label"),
    ]
    assert [" ".join(line.split()) for line in with_register_names(CODE, names).split("\n")] == [
        ".set inputs, 4 // v[4:9] two lines",
        ".set last, 9 // v9",
        "v_fma_f32 v[inputs], -v[inputs+1], |v[last]|, s2 // v4 is prose here",
        "// ---- Sums",
        ".set acc, 4 // v[4:7]",
        "ds_read_b128 v[acc:acc+3], v1",
        ".Lend:",
        ".set acc, 6 // v[6:9]",
        "s_waitcnt lgkmcnt(0) // for v[4:7]",
        "v_pk_add_f32 v[4:5], v[acc:acc+1], v[acc+2:acc+3]",
    ]


def test_a_named_kernel_assembles_to_the_same_bytes(tmp_path):
    code = code_of(solution("gfx942 bf16 bf16 NT 64x64x32 2x2", activation="gelu"))
    awkward = ["acc", "a", "s", "v", "m0", "vcc", "off", "lds", "offen", "offset", "abs", "max", "v1", "null"]
    names = [RegisterName(name, s(4 * index, 4)) for index, name in enumerate(awkward)]
    names += [RegisterName("sums", a(0, 16)), RegisterName("all", v(0, 256))]
    names += [RegisterName(name, v(4 * index, 4), 300) for index, name in enumerate(awkward)]
    named = with_register_names(code, names)
    assert "a[sums+4:sums+7]" in named
    assert assembled(named, tmp_path) == assembled(code, tmp_path)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([RegisterName("x\ns_endpgm", v(1))], "cannot name v1"),
        ([RegisterName("x", v(1)), RegisterName("x", s(1))], "names both v1 and s1"),
    ],
)
def test_a_name_that_would_change_the_code_is_refused(names, message):
    with pytest.raises(IsaError, match=message):
        with_register_names(CODE, names)
