; (a | b) & c, the long way. For gfx950 at -O0, clang 22.1.8 makes one v_bitop3_b32 of it whose
; truth table is that of a & c.

target triple = "amdgcn-amd-amdhsa"

define protected i32 @select_bits(i32 %a, i32 %b, i32 %c) {
  %t = or i32 %a, %b
  %differing = xor i32 %t, %b
  %masked = and i32 %differing, %c
  %merged = or i32 %t, %masked
  %r = and i32 %merged, %c
  ret i32 %r
}
