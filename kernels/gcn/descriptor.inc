// What the loader and HIP read about the kernel. All counts are derived.

.macro describe target_line
    .amdhsa_kernel piano
        .amdhsa_group_segment_fixed_size LDS_BYTES
        .amdhsa_kernarg_size ARGUMENTS_SIZE
        .amdhsa_user_sgpr_kernarg_segment_ptr 1
        .amdhsa_system_sgpr_workgroup_id_x 1
        .amdhsa_next_free_sgpr SGPRS
        .amdhsa_next_free_vgpr VGPRS
        .amdhsa_float_denorm_mode_32 0  // flush
        \target_line
    .end_amdhsa_kernel
.endm

.rodata
.p2align 6
with_descriptor_line describe

// Metadata takes no expressions, so the numbers come in as text.
.macro metadata target, sgprs, vgprs, lds, size, arena, mailbox, launch, launch_size
.amdgpu_metadata
amdhsa.version: [1, 1]
amdhsa.target: amdgcn-amd-amdhsa--\target
amdhsa.kernels:
  - .name: piano
    .symbol: piano.kd
    .sgpr_count: \sgprs
    .vgpr_count: \vgprs
    .group_segment_fixed_size: \lds
    .private_segment_fixed_size: 0
    .kernarg_segment_size: \size
    .kernarg_segment_align: 8
    .wavefront_size: 64
    .max_flat_workgroup_size: 64
    .args:
      - {.offset: \arena, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.offset: \mailbox, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.offset: \launch, .size: \launch_size, .value_kind: by_value}
.end_amdgpu_metadata
.endm

.macro metadata_for processor
    .altmacro
    metadata \processor, %SGPRS+SPECIAL_SGPRS, %VGPRS, %LDS_BYTES, %ARGUMENTS_SIZE, %ARGUMENTS_arena, %ARGUMENTS_mailbox, %ARGUMENTS_launch, %LAUNCH_SIZE
    .noaltmacro
.endm

with_target_name metadata_for
