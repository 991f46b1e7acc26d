"""A jump over any distance, through a pair of SGPRs."""

from functools import lru_cache

from gfxflow.isa.emitting.words import Emitter
from gfxflow.machine.operations import Counter
from gfxflow.patch.pieces import CodePiece, Pointer
from gfxflow.patch.registers.scratch import JumpRegisters


def far_jump(emitter: Emitter, using: JumpRegisters, destination: int, is_back: bool) -> CodePiece:
    blank = _blank_jump(emitter, using, is_back)
    literal, base, *_ = blank.pointers[0]
    return CodePiece(
        blank.data.copy(), pointers=[Pointer(literal, base, destination)], falls_through=False
    )


def jump_size(emitter: Emitter, using: JumpRegisters) -> int:
    return _blank_jump(emitter, using, False).size


@lru_cache(maxsize=1 << 12)
def _blank_jump(emitter: Emitter, using: JumpRegisters, is_back: bool) -> CodePiece:
    """The additions write SCC, so a live one is saved, and restored before the jump."""
    pair, holder, piece = using.pair, using.scc_holder, CodePiece()
    settle = b"" if using.is_quiet else emitter.after_scalar_write(using.wave_size)
    piece.add(emitter.wait([Counter.SCALAR]) if using.waits_for_scc else b"")
    piece.add(b"" if using.is_quiet else emitter.before_scalar_write)
    piece.add(b"" if holder is None else emitter.save_scc(holder))
    piece.add(emitter.get_pc(pair))
    base = piece.size
    piece.add(settle + emitter.add_low(pair))
    piece.add_literal(base, 0)
    piece.add(emitter.add_high(pair, is_back) + settle)
    piece.add(b"" if holder is None else emitter.restore_scc(holder))
    piece.add(emitter.set_pc(pair))
    return piece
