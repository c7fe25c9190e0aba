"""The rows that ranger draws for a tree: C++'s mt19937_64, through either of the two standard libraries.

libstdc++ serves R on Linux and Windows, and libc++ on macOS. They turn the same bits into different draws.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from numba import njit, uint64

N_WORDS, MIDDLE_WORD = 312, 156
# Seeds are expanded this many at a time, since each word must wait for the one before it.
N_LANES = 32

Function = TypeVar("Function", bound=Callable[..., Any])


def _compiled(function: Function) -> Function:
    compiled = njit(function, nogil=True)
    with suppress(RuntimeError):  # no folder for the code can be written
        compiled.enable_caching()
    return compiled


def _inlined(function: Function) -> Function:
    return njit(function, nogil=True, inline="always")


@_compiled
def surviving(
    tree_seeds: np.ndarray,
    n_draws: int,
    replace: bool,
    on_macos: bool,
    ruled_out: np.ndarray,
    leaf: np.ndarray,
    residual: np.ndarray,
    tolerance: float,
    rows: np.ndarray,
) -> np.ndarray:
    """By seed: whether its bag avoids the rows `ruled_out`, reaches every leaf, and has residuals that cancel.

    `rows` starts with the last seed's draws afterwards.
    """
    survives, last_visit = np.zeros(len(tree_seeds), np.bool_), np.full(leaf.max() + 1, -1)
    state = np.empty((N_WORDS, N_LANES), np.uint64)
    for at in range(len(tree_seeds)):
        lane = at % N_LANES
        if lane == 0:
            _expand(tree_seeds[at : at + N_LANES], state)
        if not replace:
            _shuffle(state, lane, on_macos, rows[: len(leaf)])
        word, n_leaves, total = 0, 0, 0.0
        for draw in range(n_draws):
            if replace:
                rows[draw], word = _below(state, lane, word, len(leaf), on_macos)
            row = rows[draw]
            if ruled_out[row]:
                break
            n_leaves += last_visit[leaf[row]] != at
            last_visit[leaf[row]] = at
            total += residual[row]
        else:
            survives[at] = n_leaves == len(last_visit) and abs(total) <= tolerance
    return survives


def drawn_rows(tree_seed: int, n_rows: int, n_draws: int, replace: bool, on_macos: bool) -> np.ndarray:
    rows, nothing = np.empty(max(n_rows, n_draws), np.int64), np.zeros(n_rows, np.int64)
    surviving(
        np.array([tree_seed], np.uint32), n_draws, replace, on_macos, nothing > 0, nothing, nothing * 0.0, 0.0, rows
    )
    return rows[:n_draws]


@_compiled
def _expand(seeds: np.ndarray, state: np.ndarray) -> None:
    for lane in range(len(seeds)):
        state[0, lane] = seeds[lane]
    for word in range(1, N_WORDS):
        before, after = state[word - 1], state[word]
        for lane in range(N_LANES):
            after[lane] = uint64(6364136223846793005) * (before[lane] ^ (before[lane] >> uint64(62))) + uint64(word)


@_inlined
def _next_bits(state: np.ndarray, lane: int, word: int) -> tuple[int, int]:
    """64 bits, and the word to go on from."""
    following = word + 1 if word + 1 < N_WORDS else 0
    middle = word + MIDDLE_WORD if word < MIDDLE_WORD else word - MIDDLE_WORD
    joined = (state[word, lane] & uint64(0xFFFFFFFF80000000)) | (state[following, lane] & uint64(0x7FFFFFFF))
    bits = state[middle, lane] ^ (joined >> uint64(1)) ^ ((joined & uint64(1)) * uint64(0xB5026F5AA96619E9))
    state[word, lane] = bits
    bits ^= (bits >> uint64(29)) & uint64(0x5555555555555555)
    bits ^= (bits << uint64(17)) & uint64(0x71D67FFFEDA60000)
    bits ^= (bits << uint64(37)) & uint64(0xFFF7EEE000000000)
    return bits ^ (bits >> uint64(43)), following


@_inlined
def _below(state: np.ndarray, lane: int, word: int, bound: int, on_macos: bool) -> tuple[Any, int]:
    """A number from 0 to below `bound`. libc++ masks the bits, and libstdc++ scales them. Both redraw to be fair."""
    size = uint64(bound)
    mask = size - uint64(1)
    for shift in (1, 2, 4, 8, 16, 32):
        mask |= mask >> uint64(shift)
    while True:
        bits, word = _next_bits(state, lane, word)
        if on_macos:
            if bits & mask < size:
                return np.int64(bits & mask), word
        elif bits * size >= size or bits * size >= (uint64(0) - size) % size:
            return np.int64(_high_half_of_product(bits, size)), word


@_inlined
def _high_half_of_product(first: int, second: int) -> int:
    half, low = uint64(32), uint64(0xFFFFFFFF)
    carried = (first >> half) * (second & low) + (((first & low) * (second & low)) >> half)
    crossed = (first & low) * (second >> half) + (carried & low)
    return (first >> half) * (second >> half) + (carried >> half) + (crossed >> half)


@_compiled
def _shuffle(state: np.ndarray, lane: int, on_macos: bool, rows: np.ndarray) -> None:
    n, word = len(rows), 0
    for at in range(n):
        rows[at] = at
    at = 0 if on_macos else 1
    while at < n - on_macos:
        if on_macos or (at == 1 and n % 2 == 0):
            other, word = _below(state, lane, word, n - at if on_macos else 2, on_macos)
            other += at if on_macos else 0
        else:  # libstdc++ takes two positions from one draw
            both, word = _below(state, lane, word, (at + 1) * (at + 2), on_macos)
            first, other = divmod(both, at + 2)
            rows[at], rows[first] = rows[first], rows[at]
            at += 1
        rows[at], rows[other] = rows[other], rows[at]
        at += 1
