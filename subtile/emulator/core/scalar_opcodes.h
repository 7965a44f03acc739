// The scalar ALU's opcodes, under their CDNA names. To model another, add a row.
//
//   OPCODE(name, "kinds", how SCC is set, flags, the result in terms of the sources a, b and c)
//
// The kinds are the destination's and then each source's: u32, i32, u64, i64, or the unnamed scc. Sources
// arrive as 64 bits, sign-extended if they are signed, and SCC is taken before the result is cut to size.
// BITWISE_n says that the first n sources reach the result bit by bit; garbage in another spoils all of it.

// clang-format off
#define LOGIC(n, name, result)                                                                               \
    OPCODE(s_##name##_b##n, "u" #n " u" #n " u" #n, NONZERO, BITWISE_2, result)

#define OF_WIDTH(n)                                                                                          \
    LOGIC(n, and, a & b)                                                                                     \
    LOGIC(n, or, a | b)                                                                                      \
    LOGIC(n, xor, a ^ b)                                                                                     \
    LOGIC(n, andn1, ~a & b)                                                                                  \
    LOGIC(n, andn2, a & ~b)                                                                                  \
    LOGIC(n, orn1, ~a | b)                                                                                   \
    LOGIC(n, orn2, a | ~b)                                                                                   \
    LOGIC(n, nand, ~(a & b))                                                                                 \
    LOGIC(n, nor, ~(a | b))                                                                                  \
    LOGIC(n, xnor, ~(a ^ b))                                                                                 \
    OPCODE(s_mov_b##n, "u" #n " u" #n, KEPT, BITWISE_1, a)                                                   \
    OPCODE(s_not_b##n, "u" #n " u" #n, NONZERO, BITWISE_1, ~a)                                               \
    OPCODE(s_cselect_b##n, "u" #n " u" #n " u" #n " scc", KEPT, BITWISE_2, c ? a : b)                        \
    OPCODE(s_cmov_b##n, "u" #n " u" #n " u" #n " scc", KEPT, BITWISE_2 | ACCUMULATES, c ? b : a)             \
    OPCODE(s_lshl_b##n, "u" #n " u" #n " u32", NONZERO, BITWISE_1, a << b % (n))                             \
    OPCODE(s_lshr_b##n, "u" #n " u" #n " u32", NONZERO, BITWISE_1, a >> b % (n))                             \
    OPCODE(s_ashr_i##n, "u" #n " i" #n " u32", NONZERO, BITWISE_1, (i64)a >> b % (n))                        \
    OPCODE(s_bfm_b##n, "u" #n " u32 u32", KEPT, 0, ((ONE << a % (n)) - 1) << b % (n))                        \
    OPCODE(s_bfe_u##n, "u" #n " u" #n " u32", NONZERO, BITWISE_1, low_bits(a >> b % (n), b >> 16 & 127))     \
    OPCODE(s_bfe_i##n, "u" #n " i" #n " u32", NONZERO, BITWISE_1, extended((u64)((i64)a >> b % (n)), b >> 16 & 127)) \
    OPCODE(s_brev_b##n, "u" #n " u" #n, KEPT, BITWISE_1, reversed(a) >> (64 - (n)))                          \
    OPCODE(s_bcnt0_i32_b##n, "u32 u" #n, NONZERO, 0, (n) - __builtin_popcountll(a))                          \
    OPCODE(s_bcnt1_i32_b##n, "u32 u" #n, NONZERO, 0, __builtin_popcountll(a))                                \
    OPCODE(s_ff1_i32_b##n, "u32 u" #n, KEPT, 0, a ? __builtin_ctzll(a) : -1)                                 \
    OPCODE(s_flbit_i32_b##n, "u32 u" #n, KEPT, 0, a ? __builtin_clzll(a) - (64 - (n)) : -1)                  \
    OPCODE(s_bitset0_b##n, "u" #n " u" #n " u32", KEPT, BITWISE_1 | ACCUMULATES, a & ~(ONE << b % (n)))      \
    OPCODE(s_bitset1_b##n, "u" #n " u" #n " u32", KEPT, BITWISE_1 | ACCUMULATES, a | ONE << b % (n))         \
    OPCODE(s_bitcmp0_b##n, "scc u" #n " u32", KEPT, BITWISE_1, ~a >> b % (n) & 1)                            \
    OPCODE(s_bitcmp1_b##n, "scc u" #n " u32", KEPT, BITWISE_1, a >> b % (n) & 1)

#define COMPARISON(name, test)                                                                               \
    OPCODE(s_cmp_##name##_u32, "scc u32 u32", KEPT, 0, a test b)                                             \
    OPCODE(s_cmp_##name##_u64, "scc u64 u64", KEPT, 0, a test b)                                             \
    OPCODE(s_cmp_##name##_i32, "scc i32 i32", KEPT, 0, (i64)a test (i64)b)                                   \
    OPCODE(s_cmpk_##name##_u32, "scc u32 u32", KEPT, SHORT_IMMEDIATE, a test b)                              \
    OPCODE(s_cmpk_##name##_i32, "scc i32 i32", KEPT, SHORT_IMMEDIATE, (i64)a test (i64)b)

OF_WIDTH(32)
OF_WIDTH(64)
COMPARISON(eq, ==)
COMPARISON(lg, !=)
COMPARISON(gt, >)
COMPARISON(ge, >=)
COMPARISON(lt, <)
COMPARISON(le, <=)

OPCODE(s_add_u32, "u32 u32 u32", CARRY, 0, a + b)
OPCODE(s_sub_u32, "u32 u32 u32", CARRY, 0, a - b)
OPCODE(s_addc_u32, "u32 u32 u32 scc", CARRY, 0, a + b + c)
OPCODE(s_subb_u32, "u32 u32 u32 scc", CARRY, 0, a - b - c)
OPCODE(s_add_i32, "u32 i32 i32", OVERFLOW, 0, a + b)
OPCODE(s_sub_i32, "u32 i32 i32", OVERFLOW, 0, a - b)
OPCODE(s_lshl1_add_u32, "u32 u32 u32", CARRY, 0, (a << 1) + b)
OPCODE(s_lshl2_add_u32, "u32 u32 u32", CARRY, 0, (a << 2) + b)
OPCODE(s_lshl3_add_u32, "u32 u32 u32", CARRY, 0, (a << 3) + b)
OPCODE(s_lshl4_add_u32, "u32 u32 u32", CARRY, 0, (a << 4) + b)
OPCODE(s_min_u32, "u32 u32 u32", CARRY, 0, chosen(a < b, a, b))
OPCODE(s_max_u32, "u32 u32 u32", CARRY, 0, chosen(a >= b, a, b))
OPCODE(s_min_i32, "u32 i32 i32", CARRY, 0, chosen((i64)a < (i64)b, a, b))
OPCODE(s_max_i32, "u32 i32 i32", CARRY, 0, chosen((i64)a >= (i64)b, a, b))
OPCODE(s_mul_i32, "u32 u32 u32", KEPT, 0, a * b)
OPCODE(s_mul_hi_u32, "u32 u32 u32", KEPT, 0, a * b >> 32)
OPCODE(s_mul_hi_i32, "u32 i32 i32", KEPT, 0, a * b >> 32)
OPCODE(s_abs_i32, "u32 i32", NONZERO, 0, llabs((i64)a))
OPCODE(s_absdiff_i32, "u32 u32 u32", NONZERO, 0, llabs((i64)extended(a - b, 32)))
OPCODE(s_flbit_i32, "u32 i32", KEPT, 0, a + 1 > 1 ? __builtin_clzll(a >> 63 ? ~a : a) - 32 : -1)
OPCODE(s_sext_i32_i8, "u32 u32", KEPT, BITWISE_1, extended(a, 8))
OPCODE(s_sext_i32_i16, "u32 u32", KEPT, BITWISE_1, extended(a, 16))
OPCODE(s_pack_ll_b32_b16, "u32 u32 u32", KEPT, BITWISE_2, (a & 0xFFFF) | b << 16)
OPCODE(s_pack_lh_b32_b16, "u32 u32 u32", KEPT, BITWISE_2, (a & 0xFFFF) | (b & 0xFFFF0000))
OPCODE(s_pack_hh_b32_b16, "u32 u32 u32", KEPT, BITWISE_2, a >> 16 | (b & 0xFFFF0000))
OPCODE(s_pack_hl_b32_b16, "u32 u32 u32", KEPT, BITWISE_2, a >> 16 | b << 16)
OPCODE(s_add_u64, "u64 u64 u64", KEPT, 0, a + b)
OPCODE(s_sub_u64, "u64 u64 u64", KEPT, 0, a - b)
OPCODE(s_mul_u64, "u64 u64 u64", KEPT, 0, a * b)
OPCODE(s_movk_i32, "u32 i32", KEPT, SHORT_IMMEDIATE, a)
OPCODE(s_cmovk_i32, "u32 u32 i32 scc", KEPT, BITWISE_2 | ACCUMULATES | SHORT_IMMEDIATE, c ? b : a)
OPCODE(s_addk_i32, "u32 i32 i32", OVERFLOW, ACCUMULATES | SHORT_IMMEDIATE, a + b)
OPCODE(s_mulk_i32, "u32 i32 i32", KEPT, ACCUMULATES | SHORT_IMMEDIATE, a * b)
// clang-format on

#undef OPCODE
