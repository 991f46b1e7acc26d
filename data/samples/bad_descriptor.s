// A kernel whose descriptor is written by hand, with two faults that would be hard to find on a
// GPU: it grants 8 VGPRs to code that uses v11, and it sets a reserved bit.

        .text
        .globl scale
        .protected scale
        .p2align 8
        .type scale,@function
scale:
        s_load_b64 s[0:1], s[0:1], 0
        v_lshlrev_b32 v0, 2, v0
        s_waitcnt lgkmcnt(0)
        global_load_b32 v11, v0, s[0:1]
        s_waitcnt vmcnt(0)
        v_mul_f32 v11, 0.5, v11
        global_store_b32 v0, v11, s[0:1]
        s_endpgm
        .size scale, .-scale

        .rodata
        .globl scale.kd
        .p2align 6
        .type scale.kd,@object
scale.kd:
        .long 0, 0, 8, 0                // LDS, scratch and kernarg sizes
        .quad scale@rel64 + 16          // the entry, counted from the descriptor
        .fill 20
        .long 0                         // COMPUTE_PGM_RSRC3
        .long 0x68ac0000                // COMPUTE_PGM_RSRC1: one granule of VGPRs, and bit 27
        .long 2 << 1                    // COMPUTE_PGM_RSRC2: two user SGPRs
        .short 0x0408                    // a kernarg pointer; wave32
        .fill 6
        .size scale.kd, .-scale.kd
