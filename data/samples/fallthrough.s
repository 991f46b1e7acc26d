// Hand-written code with a trap for analyses: the continuation of a call that leaves the object
// falls into a helper. Outside code may have changed s[30:31], so the helper's return has a
// second provenance, and nothing bounds it.

        .text
        .globl entry
        .protected entry
        .p2align 8
        .type entry,@function
entry:
        s_getpc_b64 s[0:1]
        s_add_u32 s0, s0, helper@rel32@lo+4
        s_addc_u32 s1, s1, helper@rel32@hi+12
        s_swappc_b64 s[30:31], s[0:1]
        s_getpc_b64 s[2:3]
        s_add_u32 s2, s2, log_value@gotpcrel32@lo+4
        s_addc_u32 s3, s3, log_value@gotpcrel32@hi+12
        s_load_dwordx2 s[2:3], s[2:3], 0
        s_waitcnt lgkmcnt(0)
        s_swappc_b64 s[30:31], s[2:3]
        .size entry, .-entry

        .type helper,@function
helper:
        v_add_f32 v0, 1.0, v0
        s_setpc_b64 s[30:31]
        .size helper, .-helper

        .rodata
        .p2align 6
        .amdhsa_kernel entry
        .amdhsa_next_free_vgpr 4
        .amdhsa_next_free_sgpr 32
        .amdhsa_accum_offset 4
        .end_amdhsa_kernel
