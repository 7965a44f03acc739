"""Each format gives its problems in the kernel's terms, and accounts for every other line."""

import pytest

from subtile.base.errors import SubtileError
from subtile.contract.solution import Solution
from subtile.geometry import plan
from subtile.target import TARGETS
from subtile.tune.matching import Matcher, TuneOptions
from subtile.tune.sweeps import default_candidates
from subtile.tune.workload.model_config import ModelOptions
from subtile.tune.workload.reading import read_workload

BENCH = (
    "hipblaslt-bench --api_method c -m 1536 -n 16 -k 4096 --lda 4096 --ldb 4160 --ldc 1536 --ldd 1536  "
    "--stride_a 0 --alpha -1.000000 --beta 0 --transA T --transB N --batch_count 1 --scaleA 0 --scaleB 0  "
    "--a_type bf16_r --b_type bf16_r --c_type bf16_r --d_type bf16_r --scale_type f32_r --bias_type f32_r  "
    "--compute_type f32_r --algo_method index --solution_index -21 --activation_type none --any_stride"
)
PROFILE = (
    "- { function: matmul, M: 1536, N: 16, K: 4096, lda: 4096, ldb: 4160, ldc: 1536, ldd: 1536, transA: T, "
    "transB: N, batch_count: 1, scaleA: 0, scaleB: 0, scaleC: 0, swizzleA: false, gradient: false, "
    "bias_vector: false, bias_source: d, a_type: bf16_r, b_type: bf16_r, c_type: bf16_r, d_type: bf16_r, "
    "bias_type: f32_r, compute_type: c_f32_r, activation_type: none, call_count: 7 }"
)
RESULTS = (
    "[0]:transA,transB,grouped_gemm,batch_count,m,n,k,a_type,b_type,c_type,compute_type,swizzle_a,bias_type\n"
    "    T,N,0,1,1536,16,4096,bf16_r,bf16_r,bf16_r,f32_r,0,non-supported type"
)
TUNABLE = "GemmTunableOp_BFloat16_TN,tn_1536_16_4096_ld_4096_4160_1536,Gemm_Hipblaslt_7,0.02"
AITER = "M,N,K,bias,dtype,outdtype,scaleAB\n16, 1536, 4096,False,torch.bfloat16,torch.bfloat16,False"
ROCBLAS = (
    "./rocblas-bench -f gemm_ex --transposeA T --transposeB N -m 1536 -n 16 -k 4096 --a_type bf16_r "
    "--lda 4096 --b_type bf16_r --ldb 4160 --beta 0 --c_type bf16_r --ldc 1536 --d_type bf16_r --ldd 1536 "
    "--compute_type f32_r --algo 0 --solution_index 0 --flags 0"
)
SGEMM = (
    """- { rocblas_function: "rocblas_sgemm", transA: 'N', transB: 'T', M: 64, N: 8, K: 32, call_count: 2 }"""
)
MOE = (
    "token,model_dim,inter_dim,expert,topk,act_type,dtype,q_dtype_a,q_dtype_w,q_type,use_g1u1\n"
    "32,1024,384,16,4,ActivationType.Silu,torch.bfloat16,torch.{},torch.{},QuantType.{},{}"
)
SCALED = "ScaledGemmTunableOp_Float8_e4m3fnuz_Float8_e5m2fnuz_Half_TN,tn_64_8_128_ld_128_128_64"
FP8 = BENCH.replace("a_type bf16", "a_type f8").replace("b_type bf16", "b_type f8")


@pytest.fixture
def read(tmp_path):
    def run(text, name="sizes", sweep=None, **options):
        """List what would be tuned: the target, the family's name without its tile, and the size."""
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        run.workload = read_workload(tmp_path / name, options.get("element"), ModelOptions(()))
        run.matcher = Matcher(sweep, TuneOptions(**options))
        run.matcher.enter(run.workload)
        first = ((each.candidates[0].solution, each.sizes) for each in run.matcher.candidate_sets)
        return sorted(
            (each.target, family(each), size[: 3 + (size[3] > 1)]) for each, sizes in first for size in sizes
        )

    return run


@pytest.fixture(autouse=True)
def one_default_candidate(monkeypatch):
    monkeypatch.setattr("subtile.tune.sweeps._GROUPS", [(((64, 64, 2, 2, 1),), (128,), ({},))])


def family(solution):
    parts = solution.name.split("_")
    tile = parts.index(solution.problem.layout) + 1
    return "_".join(parts[1:tile] + parts[tile + 2 :])


def kernel(a="bf16", **keys):
    return plan(Solution.of("gfx950", a, a, "bf16", "TN", (64, 64, 128), (2, 2), **keys)).info


SAVED = {
    "as written": str.encode,
    "on Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "by PowerShell": lambda text: text.encode("utf-16"),
    "among other output": lambda text: b"INFO 12, 3x3x3 caf\xe9\n\n" + text.encode() + b"\nM is done\n",
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize(
    "text", [BENCH, PROFILE, RESULTS, TUNABLE, AITER, ROCBLAS], ids=lambda text: text[:12]
)
def test_every_format_gives_the_same_layer(read, text, saved):
    assert read(SAVED[saved](text), targets=("gfx950",)) == [("gfx950", "bf16_bf16_TN", (1536, 16, 4096))]
    assert (read.workload.other_lines, read.workload.unserved) == (2 * ("other" in saved), {})
    assert not read.workload.unknown_columns


@pytest.mark.parametrize(
    "text",
    [
        f"(Worker pid=3) {BENCH}",
        BENCH.replace(" --", " \\\n   --"),
        "./hipblaslt-bench --sizem=1536 -n 16 -k 4096 -r bf16_r --transA t > out.txt",
        AITER.replace(",", ";"),
        AITER.replace(",", "\t").lower(),
        'us,K,N,M,dtype,,\n,,,,,,\n1.5,4096,"1536",16.0,bfloat16,,',
        "GemmTunableOp_BFloat16_TN,tn_1536_16_4096",
        'sep=,\nMy sizes\nM,N,K,Data type\n16,"1,536",4.096E+03,bf16',
        "M;N;K;dtype\n16,0;1.536;4 096;BF16",
        "\tM\tN\tK\tdtype\n0\t16\t1536\t4096\tbf16",
        "| M | N | K | dtype |\n|---|---|---|---|\n| 16 | 1536 | 4096 | bf16 |",
        "M   N     K     dtype\n16  1536  4096  bf16",
        "#,M,N,K,dtype\n1,\uff11\uff16,1536,4096,bf16",
        f"\x1b[32m{BENCH.replace(' -n', chr(160) + '-n')}\x1b[0m",
        "m,n,k,layout,dtype\n1536,16,4096,tn,bf16",
        "# mine\r\n\r\n  1536X16X4096  # decode\r\n",
    ],
)
def test_other_spellings(read, text):
    assert read(text, targets=("gfx950",)) == [("gfx950", "bf16_bf16_TN", (1536, 16, 4096))]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("", BENCH.replace("none", "swish --bias_vector"), {"gfx950": "bf16_bf16_TN_biasf32_silu"}),
        (
            "",
            BENCH.replace("bf16", "f32").replace("compute_type f", "compute_type xf"),
            {"gfx942": "xf32_f32_TN"},
        ),
        (
            "",
            FP8.replace("B 0", "B 2"),
            {"gfx942": "fp8_fnuz_bf16_TN_scalevector", "gfx950": "fp8_bf16_TN_scalevector"},
        ),
        ("", FP8.replace("A 0 --scaleB 0", "A --scaleB"), {"gfx950": "fp8_bf16_TN_scalescalar"}),
        (
            "",
            FP8.replace("A 0 --scaleB 0", "A 3 --scaleB 3").replace("f8", "f4"),
            {"gfx950": "mxfp4_bf16_TN"},
        ),
        ("", "GemmAndBiasTunableOp_Half_NT,nt_64_8_128", {"gfx950": "f16_f16_NT_biasf16"}),
        ("", "GemmTunableOp_tf32_NN,nn_64_8_128", {"gfx942": "xf32_f32_NN"}),
        ("", f"{SCALED}_rw_1_bias_BFloat16", {"gfx942": "fp8_fnuzxbf8_fnuz_f16_TN_biasbf16_scalevector"}),
        ("", f"{SCALED}_rw_0_bias_None", {"gfx942": "fp8_fnuzxbf8_fnuz_f16_TN_scalescalar"}),
        ("a4w4_blockscale_untuned_gemm.csv", "M,N,K\n1,64,256", {"gfx950": "mxfp4_bf16_TN"}),
        (
            "a8w8_untuned_gemm.csv",
            "M,N,K,q_dtype_w\n1,64,256,torch.int8",
            {"gfx950": "i8_bf16_TN_scalevector"},
        ),
        ("", SGEMM, {"gfx950": "f32_f32_NT"}),
        ("", "rocblas-bench -f gemm_strided_batched -r h -m 8 -n 8 -k 8", {"gfx950": "f16_f16_NN"}),
        ("", ROCBLAS.replace("gemm_ex", "gemm_batched_ex"), {"gfx950": "bf16_bf16_TN_ptrs"}),
        ("", SGEMM.replace("sgemm", "sgemm_batched_64"), {"gfx950": "f32_f32_NT_ptrs"}),
        ("", "M,N,K,dtype\n1,64,64,fp16", {"gfx950": "f16_f16_TN"}),
        ("", "M,N,K,dtype\n1,64,64,fp8", {"gfx942": "fp8_fnuz_bf16_TN", "gfx950": "fp8_bf16_TN"}),
        ("x.csv", AITER.replace("False", "True", 1), {"gfx950": "bf16_bf16_TN_biasbf16"}),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_types_and_epilogues_are_kept(read, name, text, expected):
    assert expected.items() <= {target: name for target, name, _ in read(text, name or "log")}.items()


def test_batch_calls_leading_dimensions_and_gpu_are_kept(read):
    read(f"{BENCH}\n{BENCH}\n{PROFILE}\n{BENCH.replace('count 1', 'count 9')}", targets=("gfx950",))
    leading = 4096, 4160, 1536
    assert read.matcher.candidate_sets[0].sizes == {
        (1536, 16, 4096, 1): (9, leading),
        (1536, 16, 4096, 9): (1, leading),
    }
    batched = "GemmStridedBatchedTunableOp_Half_TN,tn_64_8_128_B_5_ld_128_128_64"
    assert read(f"Validator,GCN_ARCH_NAME,gfx942:sramecc+:xnack-\n{batched}") == [
        ("gfx942", "f16_f16_TN", (64, 8, 128, 5))
    ]
    rows = read("cu_num,B,M,N,K\n80,2,1,64,32\n304,1,2,64,32\n256,1,3,64,32", "bf16_tuned_batched_gemm.csv")
    assert [(target, size) for target, _, size in rows] == [
        ("gfx942", (64, 1, 32, 2)),
        ("gfx942", (64, 2, 32)),
        ("gfx950", (64, 3, 32)),
    ]
    assert [each.compute_units for each in read.matcher.candidate_sets] == [80, None, None]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (f"{BENCH} -m 8 -n 8 -k 8 --grouped_gemm", "grouped"),
        (f"{BENCH} --gradient", "gradient"),
        (BENCH + BENCH, "mixed up"),
        (BENCH[:42], "its `n` is not a whole number"),
        (BENCH.replace("-n 16", "-n 0"), "its `n` is not from 1"),
        (BENCH.replace("c_type bf16", "c_type f32"), "different types"),
        (BENCH.replace("a_type bf16_r", "a_type f32_c"), "no type 'f32_c'"),
        (BENCH.replace("none", "tanh"), "`activation: tanh`"),
        (BENCH.replace("--lda 4096", "--lda 2000000000"), "leading dimension of A"),
        (FP8.replace("A 0", "A 7"), "scaling mode '7'"),
        (PROFILE.replace("swizzleA: false", "swizzleA: true"), "swizzled"),
        (PROFILE[:150], "cut short"),
        ("GemmTunableOp_c10::complex<float>_NN,nn_8_8_8", "no type"),
        ("GemmTunableOp_Half_NN,nn_8_8", "parameters"),
        (f"{SCALED}_rw_0_bias_None", "gfx950 has no fp8_fnuz"),
        (f"Validator,GCN_ARCH_NAME,gfx942 {TUNABLE}".replace(" ", "\n"), "another GPU, 'gfx942'"),
        ("M,N,K\n1,64,64", "add --type"),
        ("M,N,K\n1,1,024,64", "more cells"),
        ("M,N,K\n#DIV/0!,64,64", "its `m` is not a whole number"),
        ("M;N;K\n1;16.000;64", "could be 16 or 16000"),
        ("M,N,K,B,batch,dtype\n1,64,64,2,3,bf16", "two values for `batch`"),
        ("M,N,K,bias\n1,64,64,maybe", "neither true nor false"),
        (ROCBLAS.replace("gemm_ex", "gemmt"), "'gemmt' is no GEMM"),
        (SGEMM.replace("sgemm", "cgemm"), "no type 'c'"),
        (MOE.format("int8", "int8", "per_7", 1), "scales of the kind 'per_7'"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_row_that_we_cannot_serve_is_reported_and_the_rest_are_kept(read, line, reason):
    assert len(read(f"{BENCH}\n{line}", targets=("gfx950",))) == 1
    [(given, tally)] = read.workload.unserved.items()
    assert reason in given
    assert tally.place.endswith(f"sizes:{2 + line.count(chr(10))}")


@pytest.mark.parametrize(
    ("flags", "keys"),
    [
        ("--use_e --aux_type f32_r --activation_type gelu", "gelu_auxf32"),
        ("--use_e --aux_type non-supported type --activation_type gelu", "gelu_auxbf16"),
        ("--gradient --use_e --activation_type gelu", "gelu_auxbf16_grad"),
        ("--gradient --bias_vector --bias_source b", "biasf32_bgradb"),
        ("--gradient --use_e --bias_vector --activation_type relu", "biasf32_relu_auxbf16_grad_bgradd"),
        ("--scaleC --scaleD --amaxD", "scalecd_amax"),
        ("--scaleAlpha_vector", "alphavec"),
    ],
)
def test_a_logs_epilogue_is_kept(read, flags, keys):
    assert read(f"{BENCH} {flags}", targets=("gfx950",)) == [
        ("gfx950", f"bf16_bf16_TN_{keys}", (1536, 16, 4096))
    ]


@pytest.mark.parametrize(
    ("cells", "up", "name"),
    [
        (("bfloat16", "bfloat16", "No", 1), 768, "bf16_bf16_TN_"),
        (("bfloat16", "bfloat16", "No", 0), 384, "bf16_bf16_TN_"),
        (("float8_e4m3fn", "float8_e4m3fn", "per_1x128", 1), 768, "fp8_bf16_TN_scaleblock_"),
        (("int8", "int8", "per_Token", 1), 768, "i8_bf16_TN_scaleany_"),
        (("bfloat16", "float4_e2m1fn_x2", "per_1x32", 1), 768, "mxfp4xbf16_bf16_TN_"),
    ],
)
def test_a_row_of_aiters_moe_table_is_two_grouped_gemms(read, cells, up, name):
    rows = read(MOE.format(*cells), targets=("gfx950",))
    assert [size for *_, size in rows] == [(up, 128, 1024, 16), (1024, 128, 384, 16)]
    assert {family for _, family, _ in rows} == {f"{name}experts_colscale"}


def test_every_column_is_read_or_reported(read):
    rows = read("CU num,M,N,K,Batch,Layout,dtype,Colour\n32,16,128,256,64,NN,bf16,red", targets=("gfx950",))
    assert rows == [("gfx950", "bf16_bf16_NN", (16, 128, 256, 64))]
    assert (read.matcher.candidate_sets[0].compute_units, read.workload.unknown_columns) == (32, {"Colour"})
    read(f"{BENCH} --tomorrow 2\n{PROFILE.replace('K:', 'later: 1, K:')}")
    assert read.workload.unknown_columns == {"tomorrow", "later"}


def test_a_sweep_serves_the_rows_of_its_own_types(read):
    sweep = [kernel(), kernel(bias="f32"), kernel("f16", activation="relu")]
    assert [name for _, name, _ in read(BENCH, sweep=sweep)] == ["bf16_bf16_TN"]
    assert [name for _, name, _ in read(BENCH, sweep=sweep[1:])] == ["bf16_bf16_TN_biasf32"]
    assert len(read("64x64x64", sweep=sweep)) == 3
    assert read(BENCH, sweep=sweep[2:]) == []
    assert list(read.workload.unserved) == [
        "the sweep has no gfx950 candidate with `a: bf16, b: bf16, d: bf16, layout: TN`"
    ]


def test_the_type_flag_fills_in_only_what_a_file_leaves_open(read):
    rows = read(f"{BENCH}\nM,N,K\n1,64,128", element="i8", targets=("gfx950",))
    assert [name for _, name, _ in rows] == ["bf16_bf16_TN", "i8_bf16_TN_scalevector"]


@pytest.mark.parametrize("text", ["token,model_dim,expert\n1,2,3", "\0" * 200_000 + "x", "[" * 99_999])
def test_a_file_of_no_known_format_is_refused(read, text):
    with pytest.raises(SubtileError, match=r"(?s)sizes:1: bad size.*a log of hipBLASLt's"):
        read(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n "model_type": "llama",\n}', "not valid JSON: .* line 3"),
        ('```json\n{"model_type": "llama"}\n```', "not valid JSON: .* line 1"),
        *(
            (f"1x1x1\n{line}", "sizes:2: bad size")
            for line in ("64x64", "0x64x64", "64,64,64", "1x1x99999999999")
        ),
    ],
)
def test_a_mistake_is_named_with_its_line(read, text, message):
    with pytest.raises(SubtileError, match=message):
        read(text)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"])
def test_every_type_of_a_target_has_default_candidates_for_decode_and_prefill(read, monkeypatch, target):
    monkeypatch.undo()
    for element in sorted(TARGETS[target].elements - {"i32"}):
        assert read("256x256x256", element=element, targets=(target,))
        tiles = {info.solution.tuning.tile[:2] for info in read.matcher.candidate_sets[0].candidates}
        is_on_vector_alu = element == "f64" and TARGETS[target].wave_size == 32  # too few registers for 128
        assert {(64, 16), (16, 64), (64, 64) if is_on_vector_alu else (128, 128)} <= tiles, element


def test_rdna3_has_a_large_default_candidate_that_is_pipelined():
    candidates = default_candidates("gfx1100", {"a": "f16", "b": "f16", "d": "f16", "layout": "NT"})
    assert any(
        plan(info.solution).pipeline for info in candidates if info.solution.tuning.tile[:2] == (128, 128)
    )
