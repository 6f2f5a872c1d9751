import numpy as np
import pytest
from scipy import stats

from gpuclf.backend import move, to_host
from gpuclf.ops import random

# Random123's known answers for Threefry-2x32 with 20 rounds: key, counter, output.
VECTORS = [
    ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
    ((0xFFFFFFFF, 0xFFFFFFFF), (0xFFFFFFFF, 0xFFFFFFFF), (0x1CB996FC, 0xBB002BE7)),
    ((0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
]


@pytest.mark.parametrize(("key", "counter", "expected"), VECTORS)
def test_threefry_gives_the_published_vectors(key, counter, expected, either):
    assert random.threefry(*key, *counter) == expected
    words = (either.asarray([word]) for word in (*key, *counter))
    assert tuple(int(word[0]) for word in random.threefry(*words)) == expected


def test_bits_are_63_of_the_published_64(either):
    keys, counters = move(np.array([0, 0x13198A2E03707344]), either), move(np.array([0, 0x243F6A8885A308D3]), either)
    assert to_host(random.bits(keys, counters)).tolist() == [0x359000AC99BA4EFE, 0x62491D4E483DF7A0]


def test_keys_and_counters_broadcast(either):
    keys, counters = [5, 2**63 - 1], [0, 2**32, 2**62]
    drawn = random.bits(either.asarray(keys)[:, None], either.asarray(counters))
    assert to_host(drawn).tolist() == [[random.draw(key, counter) for counter in counters] for key in keys]
    assert to_host(random.bits(either.asarray(keys), 7)).tolist() == [random.draw(key, 7) for key in keys]
    assert random.bits(either.zeros((0, 3), dtype=either.int64), 0).shape == (0, 3)


def test_streams_of_neighbouring_keys_are_uniform_and_uncorrelated(xp):
    draws = to_host(random.uniform(xp.arange(4)[:, None], xp.arange(20_000)))
    assert all(stats.kstest(row, "uniform").pvalue > 1e-3 for row in draws)
    assert np.abs(np.corrcoef(draws) - np.eye(4)).max() < 4 / 20_000**0.5


def test_uniform_draws_never_reach_either_end(monkeypatch):
    monkeypatch.setattr(random, "bits", lambda keys, _: keys)
    lowest, highest = random.uniform(np.array([0, 2**63 - 1]), 0)
    assert 0 < lowest == 1 - highest


def test_seeds_suit_any_random_state(xp):
    seeds = to_host(random.seeds(xp.arange(1000), 0))
    assert 0 <= seeds.min() < 2**30 < seeds.max() < 2**31


def test_a_stream_is_named_by_every_part_of_its_purpose():
    purposes = [(1, "train"), (1, "test"), (2, "train"), ("train", 1), (1, 23), (12, 3)]
    assert len({random.stream(*purpose) for purpose in purposes}) == len(purposes)
    assert random.stream(np.int64(1), np.float64(0.1)) == random.stream(1, 0.1)
