"""The numbers by which `s_setreg` and `s_getreg` name the hardware's own registers."""

MODE_REGISTER = 1
APERTURES_REGISTER = 15
"""SH_MEM_BASES: the top 16 bits of the scratch aperture, and above them those of LDS."""
SCRATCH_BASE_REGISTERS = (20, 21)
SCHEDULING_REGISTER = 26
"""From gfx12 on, it says which dependencies the hardware checks."""
