"""Random encodings near LLVM's own sample of every opcode. The tables play no part in them."""

import random
from collections.abc import Iterable, Iterator

from tools.isagen.encodings import FORMATS, BitField, format_of
from tools.isagen.llvm import WINDOW
from tools.isagen.operands import INLINE_PAIRS, INLINE_WORDS

_SPECIAL_VALUES = (*range(100, 130), 192, 193, 208, 209, *range(230, 258), 383, 384, 508, 510, 511)


def _value(generator: random.Random, field: BitField) -> int:
    choice = generator.random()
    value = generator.getrandbits(32)
    if choice < 0.1:
        value = 255  # a literal, where the field is a source
    elif choice < 0.3:
        value = generator.choice(_SPECIAL_VALUES)
    elif choice < 0.6:
        value = value & 0x7E | 256
    return value << field.shift & field.mask


def _literal(generator: random.Random) -> int:
    low, high = generator.getrandbits(32), generator.getrandbits(32)
    word = generator.choice(INLINE_WORDS)
    pair = generator.choice(INLINE_PAIRS)
    return generator.choice((low | high << 32, low, high << 32, word, word | low >> 16 << 16, pair))


def mutants(
    generation: str, samples: Iterable[tuple[int, int, int]], rounds: int, generator: random.Random
) -> Iterator[int]:
    """Vary each (encoding, size, bits that LLVM lets vary) ``rounds`` times."""
    noise = generator.getrandbits
    for sample, size, free in samples:
        format, whole = format_of(generation, sample), (1 << 8 * size) - 1
        fields = [field for field in format.fields if (field.mask & free).bit_count() > 3]
        settings = (free | format.shaping) & whole & ~format.naming_bits
        for _ in range(rounds):
            bits = sample ^ noise(160) & settings & (noise(160) if noise(1) else -1)
            if noise(1):
                bits ^= (bits ^ sample) & noise(160)
            for field in fields:
                if noise(2) == 0:
                    bits = bits & ~field.mask | sample & field.mask
                elif noise(1):
                    bits = bits & ~field.mask | _value(generator, field)
            if noise(3) == 0:
                bits ^= 1 << generator.randrange(8 * size)
            mandatory = (
                size > format.size and not free >> 8 * format.size ^ whole >> 8 * format.size
            )
            end = 8 * (format.size if mandatory and noise(1) else size)
            yield bits & (1 << end) - 1 | _literal(generator) << end & (1 << 8 * WINDOW) - 1


def noise(generation: str, count: int, generator: random.Random) -> Iterator[int]:
    """Yield encodings that are random but for a format's prefix; half are mostly zeros."""
    for _ in range(count):
        format = generator.choice(FORMATS[generation])
        bits = generator.getrandbits(160)
        if generator.getrandbits(1):
            bits &= generator.getrandbits(160) & generator.getrandbits(160) | format.naming_bits
        shift = 32 - len(format.prefix)
        yield bits & ~((1 << 32) - (1 << shift)) | int(format.prefix, 2) << shift
