"""Counter-based random numbers: Threefry-2x32 with 20 rounds.

Keys, counters and outputs are non-negative ``int64``, so an output can key a further stream, and the same
arithmetic serves Python integers, arrays and kernels.
"""

import hashlib
import math
from enum import Enum
from typing import Any

from numpy import float64

from gpuclf.backend import Array, helper, kernel, namespace, spans
from gpuclf.backend.kernels.primitives import add_rotate_xor

_WORD = 0xFFFFFFFF
_PARITY = 0x1BD11BDA


class Offset(Enum):
    """Where the counters of each purpose start, so that one seed can serve all of a model's purposes.

    Results depend on these values. No model draws for both of the purposes that share one.
    """

    NODE_FEATURES = 1 << 32  # a tree node's counters below this key its children
    NODE_THRESHOLDS = 2 << 32
    BAGS = 1 << 40
    BAG_FEATURES = 1 << 41
    FOLDS = 1 << 42
    BOOSTING_FEATURES = 1 << 43
    NETWORK_WEIGHTS = BOOSTING_FEATURES
    NETWORK_SHUFFLES = 1 << 44


@helper
def _odd_rounds(a: Any, b: Any) -> tuple[Any, Any]:
    a, b = add_rotate_xor(a, b, 13)
    a, b = add_rotate_xor(a, b, 15)
    a, b = add_rotate_xor(a, b, 26)
    return add_rotate_xor(a, b, 6)


@helper
def _even_rounds(a: Any, b: Any) -> tuple[Any, Any]:
    a, b = add_rotate_xor(a, b, 17)
    a, b = add_rotate_xor(a, b, 29)
    a, b = add_rotate_xor(a, b, 16)
    return add_rotate_xor(a, b, 24)


@helper
def threefry(key0: Any, key1: Any, counter0: Any, counter1: Any) -> tuple[Any, Any]:
    """The block cipher itself, on 32-bit words held in 64-bit integers."""
    key2 = key0 ^ key1 ^ _PARITY
    a, b = _odd_rounds((counter0 + key0) & _WORD, (counter1 + key1) & _WORD)
    a, b = _even_rounds((a + key1) & _WORD, (b + key2 + 1) & _WORD)
    a, b = _odd_rounds((a + key2) & _WORD, (b + key0 + 2) & _WORD)
    a, b = _even_rounds((a + key0) & _WORD, (b + key1 + 3) & _WORD)
    a, b = _odd_rounds((a + key1) & _WORD, (b + key2 + 4) & _WORD)
    return (a + key2) & _WORD, (b + key0 + 5) & _WORD


@helper
def draw(key: Any, counter: Any) -> Any:
    """63 random bits: item ``counter`` of the stream ``key``."""
    high, low = threefry(key >> 32, key & _WORD, counter >> 32, counter & _WORD)
    return ((high >> 1) << 32) | low


@kernel
def _draw_each(place: int, /, keys: Array, counters: Array, out: Array) -> None:
    out[place] = draw(keys[place], counters[place])


@kernel
def _draw_streams(stream: int, places: range, /, keys: Array, counters: Array, out: Array) -> None:
    key = keys[stream]
    for place in places:
        out[stream, place] = draw(key, counters[place])


def stream(*purpose: str | int | float) -> int:
    """The key of the stream named by what it is for, such as ``stream(seed, "norway", 0.1, "train")``."""
    text = "\0".join(str(part) for part in purpose)
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "big") >> 1


def bits(keys: Array, counters: Array | int) -> Array:
    """`draw` over broadcast ``int64`` arrays."""
    xp = namespace(keys)
    if isinstance(counters, int):
        counters = xp.full(keys.shape, counters, dtype=xp.int64)
    if not xp.compiled:
        return draw(keys, counters)
    if counters.ndim == 1 and keys.shape[-1:] == (1,):  # streams side by side, with nothing to broadcast
        streams = math.prod(keys.shape)
        table = xp.empty((streams, counters.shape[0]), dtype=xp.int64)
        places = spans(xp, counters.shape[0], cpu=4096)
        _draw_streams[streams, places](xp.reshape(keys, (-1,)), counters, table, steps=4)
        return xp.reshape(table, (*keys.shape[:-1], counters.shape[0]))
    if keys.shape != counters.shape:
        keys, counters = (xp.asarray(a, copy=True) for a in xp.broadcast_arrays(keys, counters))
    out = xp.empty(math.prod(keys.shape), dtype=xp.int64)
    _draw_each[out.shape[0]](xp.reshape(keys, (-1,)), xp.reshape(counters, (-1,)), out, steps=4)
    return xp.reshape(out, keys.shape)


def uniform(keys: Array, counters: Array | int) -> Array:
    """``float64`` draws strictly between 0 and 1, the same to the last bit on every device."""
    xp = namespace(keys)
    draws = xp.astype(bits(keys, counters) >> 11, xp.float64)
    draws += 0.5
    draws *= 2.0**-52
    return draws


@helper
def uniform_draw(key: int, counter: int) -> Any:
    """One of `uniform`'s, for a kernel."""
    return (float64(draw(key, counter) >> 11) + 0.5) * 2.0**-52


def seeds(keys: Array, counters: Array | int) -> Array:
    """Draws that are valid as any estimator's ``random_state``."""
    return bits(keys, counters) >> 32
