"""A jump over any distance, through a pair of SGPRs."""

from gfxflow.isa.emitting.words import Emitter
from gfxflow.machine.operations import Counter
from gfxflow.patch.pieces import Piece
from gfxflow.patch.registers.scratch import JumpRegisters


def far_jump(emitter: Emitter, using: JumpRegisters, destination: int, is_back: bool) -> Piece:
    """The additions write SCC, so a live one is saved, and restored before the jump."""
    pair, holder, piece = using.pair, using.scc_holder, Piece(falls_through=False)
    settle = b"" if using.is_quiet else emitter.after_scalar_write(using.wave_size)
    piece.add(emitter.wait([Counter.SCALAR]) if using.waits_for_scc else b"")
    piece.add(b"" if using.is_quiet else emitter.before_scalar_write)
    piece.add(b"" if holder is None else emitter.save_scc(holder))
    piece.add(emitter.get_pc(pair))
    base = piece.size
    piece.add(settle + emitter.add_low(pair))
    piece.add_literal(base, destination)
    piece.add(emitter.add_high(pair, is_back) + settle)
    piece.add(b"" if holder is None else emitter.restore_scc(holder))
    piece.add(emitter.set_pc(pair))
    return piece
