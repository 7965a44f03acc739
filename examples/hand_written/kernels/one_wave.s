// D = A * B for f16 inputs whose K is contiguous. One wave computes a 16x16 tile, straight from memory.
// At entry s[0:1] points to the arguments, s2 and s3 number the tile along M and N, and v0 is the lane.

.text
.globl one_wave
.p2align 8
.type one_wave,@function
one_wave:
  s_load_dwordx8 s[4:11], s[0:1], 0           // a, b, d, k, bytes in a row of A
  s_load_dwordx2 s[12:13], s[0:1], 32         // bytes in a column of B, and of D
  v_and_b32 v1, 15, v0
  v_lshl_add_u32 v2, s2, 4, v1                // the row of A that this lane loads
  v_lshl_add_u32 v3, s3, 4, v1                // its column of B, and of D
  v_lshrrev_b32 v4, 4, v0                     // its quarter of 16 K, and of D's 16 rows
  v_lshl_add_u32 v6, s2, 2, v4
  v_mov_b32 v5, 0
  v_mov_b32 v7, 0
  s_waitcnt lgkmcnt(0)

  v_lshl_add_u64 v[8:9], v[4:5], 3, s[4:5]
  v_lshl_add_u64 v[10:11], v[4:5], 3, s[6:7]
  v_lshl_add_u64 v[12:13], v[6:7], 4, s[8:9]
  v_mad_u64_u32 v[8:9], vcc, v2, s11, v[8:9]
  v_mad_u64_u32 v[10:11], vcc, v3, s12, v[10:11]
  v_mad_u64_u32 v[12:13], vcc, v3, s13, v[12:13]
  v_mov_b64 v[0:1], 0                         // the accumulators
  v_mov_b64 v[2:3], 0

.Lloop:
  global_load_dwordx2 v[4:5], v[8:9], off
  global_load_dwordx2 v[6:7], v[10:11], off
  s_sub_u32 s10, s10, 16
  s_cmp_lg_u32 s10, 0
  s_waitcnt vmcnt(0)
  v_mfma_f32_16x16x16_f16 v[0:3], v[4:5], v[6:7], v[0:3]
  v_lshl_add_u64 v[8:9], 32, 0, v[8:9]
  v_lshl_add_u64 v[10:11], 32, 0, v[10:11]
  s_cbranch_scc1 .Lloop

  s_nop 7                                     // a store must not read an MFMA's result too soon
  global_store_dwordx4 v[12:13], v[0:3], off
  s_endpgm

.rodata
.p2align 6
.amdhsa_kernel one_wave
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_system_sgpr_workgroup_id_y 1
  .amdhsa_kernarg_size 40
  .amdhsa_next_free_sgpr 14
  .amdhsa_next_free_vgpr 16
  .amdhsa_accum_offset 16
  .amdhsa_float_denorm_mode_32 3
.end_amdhsa_kernel
