"""The hash function CityHash64 of Pike and Alakuijala, in its version 1.0. Later versions give other values.

All arithmetic is modulo 2**64. Python's integers do not wrap, so a value is reduced before it is shifted right.
"""

WRAP = 2**64
K0, K1, K2, K3 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F, 0xC949D7C7509E6557
K_PAIR = 0x9DDFEA08EB382D69


def city_hash(text: bytes) -> int:
    size = len(text)
    by_size = _tiny if size < 4 else _short if size <= 16 else _medium if size <= 32 else _long if size <= 64 else _any
    return by_size(text, size) % WRAP


def _tiny(text: bytes, size: int) -> int:
    if not text:
        return K2
    first = text[0] + 256 * text[size // 2]
    last = size + 4 * text[-1]
    return _folded((first * K2) ^ (last * K3)) * K2


def _short(text: bytes, size: int) -> int:
    if size <= 8:
        return _combined(size + 8 * _word(text[:4], 0), _word(text[-4:], 0))
    last = _word(text, -8)
    return _combined(_word(text, 0), _rotated(last + size, size)) ^ last


def _medium(text: bytes, size: int) -> int:
    first, second, last = _word(text, 0) * K1, _word(text, 8), _word(text, -8) * K2
    low = _rotated(first - second, 43) + _rotated(last, 30) + _word(text, -16) * K0
    return _combined(low, first + _rotated(second ^ K3, 20) - last + size)


def _long(text: bytes, size: int) -> int:
    head = _word(text, 0) + (size + _word(text, -16)) * K0
    head_sum, head_mix = _chained(head, _word(text, 8), _word(text, 16), _word(text, 24))
    tail = _word(text, 16) + _word(text, -32)
    tail_sum, tail_mix = _chained(tail, _word(text, -24), _word(text, -16), _word(text, -8))
    both = _folded((head_sum + tail_mix) * K2 + (tail_sum + head_mix) * K0)
    return _folded(both * K0 + head_mix) * K2


def _chained(a: int, b: int, c: int, d: int) -> tuple[int, int]:
    return a + b + c + d, _rotated(a + d, 52) + _rotated(a, 37) + _rotated(a + b, 7) + _rotated(a + b + c, 31)


def _any(text: bytes, size: int) -> int:
    """Start from the last 64 bytes, and then take in each block of 64 that ends before the last byte."""
    y = _word(text, -16) ^ K1
    front = _absorbed(text[-64:], size, y)
    back = _absorbed(text[-32:], size * K1, K0)
    z = (_word(text, -56) ^ K0) + _folded(front[1]) * K1
    x = _rotated(z + _word(text, 0), 39) * K1
    y = _rotated(y, 33) * K1
    for end in range(64, size, 64):
        block = text[end - 64 : end]
        carried = (_rotated(x + y + front[0] + _word(block, 16), 37) * K1) ^ back[1]
        y = (_rotated(y + front[1] + _word(block, 48), 42) * K1) ^ front[0]
        x = _rotated(z ^ back[0], 33)
        z = carried
        front, back = _absorbed(block, front[1] * K1, z + back[0]), _absorbed(block[32:], x + back[1], y)
    return _combined(_combined(front[0], back[0]) + _folded(y) * K1 + z, _combined(front[1], back[1]) + x)


def _absorbed(text: bytes, seed: int, other_seed: int) -> tuple[int, int]:
    start, last = seed + _word(text, 0), _word(text, 24)
    total = start + _word(text, 8) + _word(text, 16)
    return total + last, _rotated(other_seed + start + last, 21) + _rotated(total, 44) + start


def _word(text: bytes, start: int) -> int:
    return int.from_bytes(text[start:][:8], "little")


def _rotated(value: int, bits: int) -> int:
    high, low = divmod(value % WRAP, 2**bits)
    return high + (low << (64 - bits))


def _folded(value: int) -> int:
    value %= WRAP
    return value ^ (value >> 47)


def _combined(low: int, high: int) -> int:
    mixed = _folded((low ^ high) * K_PAIR)
    return _folded((high ^ mixed) * K_PAIR) * K_PAIR % WRAP
