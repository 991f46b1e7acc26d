"""What vector instructions do to a concrete wave."""

from tests.proof.wave import DST, FLAT_SCRATCH, M0, SRC0, SRC1, WORD, lanes_of


def compute(wave, op, operands):
    first, *rest = operands
    if op == "v_writelane_b32":
        lane = wave.read(rest[1]) % wave.lanes
        wave.merge(wave.vgpr, wave.register(first, DST), {lane: wave.read(rest[0])}, 1 << lane)
    elif op == "v_readlane_b32":
        wave.write(first, wave.source(rest[0], SRC0)[wave.read(rest[1]) % wave.lanes])
    elif op == "v_readfirstlane_b32":
        wave.write(first, wave.source(rest[0], SRC0)[first_lane(wave)])
    elif op == "v_mov_b32":
        _write(wave, first, wave.source(rest[0], SRC0))
    elif op == "v_dual_mov_b32":
        if wave.lanes == 32:
            x, y = wave.source(rest[0], SRC0), wave.source(rest[-1], SRC0)
            _write(wave, first, x)
            _write(wave, rest[-2], y)
    elif op == "v_cndmask_b32":
        mask = wave.read(rest[2], wave.lanes)
        pairs = zip(wave.source(rest[0], SRC0), wave.source(rest[1], SRC1), strict=True)
        _write(wave, first, [pair[mask >> lane & 1] for lane, pair in enumerate(pairs)])
    elif op in ("v_cmp_lt_u32", "v_cmpx_lt_u32"):
        a, b = wave.source(operands[-2], SRC0), wave.source(operands[-1], SRC1)
        mask = sum(1 << lane for lane in lanes_of(wave.exec) if a[lane] < b[lane])
        wave.write("exec" if "cmpx" in op else first, mask, wave.lanes)
    elif op == "v_fmamk_f32":  # of registers that hold noise
        _write(wave, first, wave.noise())
    else:
        raise NotImplementedError(op)


def first_lane(wave):
    return (lanes_of(wave.exec) or [0])[0]


def _write(wave, operand, values):
    wave.merge(wave.vgpr, wave.register(operand, DST), values, wave.exec)


def access(wave, op, operands, offset):
    """Load or store. Return the 64-bit values that this shows to outside code."""
    space, action, *_, size = op.split("_")
    if size == "block":
        words = lanes_of(wave.sgpr[M0])
    else:
        words = range(2 if size in ("dwordx2", "b64") else 1)
    if action == "store":
        return _store(wave, space, operands, offset, words)
    mask = wave.exec
    if space == "lds":
        mask = sum(15 << quad for quad in range(0, wave.lanes, 4) if mask >> quad & 15)
    if space in ("scratch", "buffer"):
        loaded = [_load_slot(wave, space, operands, offset + 4 * word) for word in words]
    elif action == "load" and space in ("flat", "global") and size == "dwordx2":
        if space == "flat" and wave.machine.name == "gfx1010":
            offset = 0
        addresses = _pairs(wave, wave.register(operands[1], SRC0, alu=False))
        loaded = [_gather(wave, addresses, offset + 4 * word, mask) for word in words]
    else:  # programs aim the other loads, and atomics, at nothing that is known
        loaded = [wave.noise() for _ in words]
    first = wave.register(operands[0], DST, alu=False)
    for word, values in zip(words, loaded, strict=True):
        wave.merge(wave.vgpr, first + word, values, mask)
    return ()


def _pairs(wave, first):
    halves = zip(wave.vgpr[first], wave.vgpr[first + 1], strict=True)
    return [low | high << 32 for low, high in halves]


def _gather(wave, addresses, offset, mask):
    wanted = dict.fromkeys(addresses[lane] for lane in lanes_of(mask))
    found = {address: wave.load(address + offset) for address in wanted}
    return [found.get(address) for address in addresses]


def _place(wave, space, operands, offset):
    """Return whether each lane has a word of its own, and the address of the first."""
    pointer = wave.read(operands[-1])
    if space == "scratch":
        return True, wave.sgpr[FLAT_SCRATCH] + (pointer + offset & WORD) * wave.lanes
    base = wave.read("s[0:1]", 64) % (1 << 48) + pointer
    if wave.buffer_format() == wave.stack_format:
        return True, base + offset * wave.lanes
    return False, base + offset


def _load_slot(wave, space, operands, offset):
    private, address = _place(wave, space, operands, offset)
    if private:
        return wave.stack[address]
    return [wave.shared.setdefault(address, wave.random.getrandbits(32))] * wave.lanes


def _store(wave, space, operands, offset, words):
    position, role = (0, DST) if space == "buffer" else (1, SRC1)
    first, active = wave.register(operands[position], role, alu=False), lanes_of(wave.exec)
    private = False
    if space != "global" and active:
        winner = wave.random.choice(active)
        for word in words:
            private, address = _place(wave, space, operands, offset + 4 * word)
            if private:
                wave.merge(wave.stack, address, wave.vgpr[first + word], wave.exec)
            else:
                wave.shared[address] = wave.vgpr[first + word][winner]
    if private or len(words) != 2:
        return ()
    values = _pairs(wave, first)
    return {values[lane] for lane in active}
