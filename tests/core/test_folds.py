"""Stratified folds and holdouts."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gpuclf.backend import host, move
from gpuclf.selection import holdout, stratified_folds

KEYS = np.array([11, 12, 2**62])


def labels(rows):
    return np.random.default_rng(rows).choice(4, (3, rows), p=[0.5, 0.3, 0.15, 0.05])


@given(st.integers(7, 60), st.integers(2, 7))
def test_folds_partition_the_rows_and_share_out_each_class(xp, rows, count):
    y = labels(rows)
    folds = move(stratified_folds(*move((y, KEYS), xp), count), host)
    counted = np.ones(folds.rows.shape[1:], bool) if folds.counted is None else folds.counted[0] > 0
    for data_set in range(3):
        held = [folds.rows[data_set, fold, counted[fold]] for fold in range(count)]
        assert_array_equal(np.sort(np.concatenate(held)), np.arange(rows))
        assert all((folds.fold_of[data_set, some] == fold).all() for fold, some in enumerate(held))
        sizes = np.array([np.bincount(y[data_set, some], minlength=4) for some in held])
        assert np.ptp(sizes, axis=0).max() <= 1
        assert np.ptp(sizes.sum(axis=1)) <= 1


@given(st.integers(1, 99))
def test_a_holdout_takes_its_share_of_each_class(xp, percent):
    y = labels(100)
    folds = move(holdout(*move((y, KEYS), xp), percent / 100), host)
    assert folds.rows.shape == (3, 1, percent)
    for classes, rows, fold_of in zip(y, folds.rows[:, 0], folds.fold_of, strict=True):
        assert_array_equal(np.sort(rows), np.flatnonzero(fold_of == 0))
        assert (
            np.abs(np.bincount(classes[rows], minlength=4) - np.bincount(classes, minlength=4) * percent / 100).max()
            < 1.01
        )


@pytest.mark.parametrize(("draw", "size"), [(stratified_folds, 4), (holdout, 0.3)])
def test_folds_depend_on_the_key_and_not_on_the_batch_or_device(draw, size, strict):
    y = np.tile(labels(50)[:1], (3, 1))
    together, alone = draw(y, KEYS, size), move(draw(*move((y[1:2], KEYS[1:2]), strict), size), host)
    assert_array_equal(alone.fold_of[0], together.fold_of[1])
    assert_array_equal(alone.rows[0], together.rows[1])
    assert (together.fold_of[0] != together.fold_of[1]).any()


@pytest.mark.parametrize(
    ("draw", "size"), [(stratified_folds, 1), (stratified_folds, 9), (holdout, 0), (holdout, 0.95)]
)
def test_impossible_folds_are_refused(draw, size):
    with pytest.raises(ValueError, match="rows"):
        draw(labels(8), KEYS, size)
