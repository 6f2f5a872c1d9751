"""From a problem's own `generate` to data sets with class shares, label noise and extra features."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gpuclf.backend import Array, Namespace, block_size, is_array, map_blocks, namespace
from gpuclf.ops.random import bits
from gpuclf.ops.scatter import put
from gpuclf.problems.draws import Draws, side_keys

if TYPE_CHECKING:
    from gpuclf.problems.base import Problem

_CLASS, _ATTEMPTS, _LABEL_NOISE = range(3)  # the purposes of side streams
_PATIENCE = 100  # a class with share s is missed 100/s times running with a chance of e⁻¹⁰⁰


def draw_data(problem: "Problem", keys: Array, n: int) -> tuple[Array, Array]:
    """X ``[D, n, d]`` and y ``[D, n]`` from keys ``[D]``."""
    xp, sets, informative = namespace(keys), keys.shape[0], problem.n_informative
    X = xp.empty((sets, n, problem.n_features), dtype=xp.float32)
    y = xp.empty((sets, n), dtype=xp.int64)
    keys = keys[:, None]
    rarest = 1.0 if problem.class_shares is None else float(problem._natural_priors().min())

    def by_row(features: Array) -> Array:
        return xp.moveaxis(xp.reshape(xp.astype(features, xp.float32), (features.shape[0], sets, -1)), 0, -1)

    def fill(block: slice) -> None:
        rows = xp.arange(block.start, block.stop, dtype=xp.int64)
        random = Draws(keys, rows) if problem.class_shares is None else _draws_by_share(problem, keys, rows, rarest)
        features, labels = generate_rows(problem, random)
        X[:, block, :informative] = by_row(features)
        if problem.extra_features:
            X[:, block, informative:] = by_row(2 * Draws(keys, rows, random.used).uniform(problem.extra_features) - 1)
        if problem.label_noise:
            others = problem.n_classes - 1
            chances = [1 - problem.label_noise, *[problem.label_noise / others] * others]
            labels = (labels + Draws(side_keys(keys, _LABEL_NOISE), rows).choice(chances)) % problem.n_classes
        y[:, block] = xp.reshape(labels, (sets, -1))

    map_blocks(xp, fill, n, block_size(xp, sets * _draw_bytes(problem.n_features)))
    return X, y


def _draw_bytes(features: int) -> int:
    return 96 + 48 * features


def generate_rows(problem: "Problem", random: Draws) -> tuple[Array, Array]:
    """What `generate` gives, as float64 features ``[d, q]`` and int64 labels ``[q]``."""
    xp = random.xp
    features, labels = problem.generate(random)
    if not (is_array(labels) and labels.ndim == 1):
        raise ValueError(f"The generate of {problem.name} must return the features, then a vector of class numbers.")
    features = stack_vectors(features, labels.shape[0], xp, f"The generate of {problem.name}", "feature")
    return features, xp.astype(labels, xp.int64, copy=False)


def stack_vectors(vectors: Any, rows: int, xp: Namespace, source: str, each: str) -> Array:
    """``[m, rows]`` in float64, from such an array or a sequence of vectors and constants."""
    if not is_array(vectors):
        parts = [part if is_array(part) else xp.full(rows, float(part), dtype=xp.float64) for part in vectors]
        if {part.shape for part in parts} == {(rows,)}:
            return xp.stack([xp.astype(part, xp.float64, copy=False) for part in parts])
    elif vectors.ndim == 2 and vectors.shape[1] == rows:
        return xp.astype(vectors, xp.float64, copy=False)
    raise ValueError(f"{source} must give one vector for each {each}, in a list or in an array with the rows last.")


def _draws_by_share(problem: "Problem", keys: Array, rows: Array, rarest: float) -> Draws:
    """Draws from which `generate` makes classes in the wanted shares.

    Each row picks its class, and then takes the first attempt in a stream of its own that has that class. So a class
    keeps its distribution of X, and a row does not depend on how many attempts are made at once.
    """
    xp = namespace(keys)
    shares: Sequence[float] = problem.class_shares or ()
    wanted = Draws(side_keys(keys, _CLASS), rows).choice(shares)
    row_keys = xp.reshape(bits(side_keys(keys, _ATTEMPTS), rows), (-1,))
    chosen, pending = xp.zeros_like(wanted), xp.arange(wanted.shape[0], dtype=xp.int64)
    made, room = 0, block_size(xp, _draw_bytes(problem.n_informative))
    while pending.shape[0]:
        if made > _PATIENCE / rarest:
            name = problem.class_names[int(wanted[int(pending[0])])]
            raise ValueError(f"class_shares needs rows of class {name!r}, which {problem.name} does not draw.")
        count = max(1, min(room // pending.shape[0], math.ceil(4 / rarest)))
        attempts = Draws(xp.take(row_keys, pending)[:, None], xp.arange(made, made + count, dtype=xp.int64))
        hits = xp.reshape(generate_rows(problem, attempts)[1], (-1, count)) == xp.take(wanted, pending)[:, None]
        chosen = put(chosen, pending, made + xp.argmax(xp.astype(hits, xp.int8), axis=1))
        pending = xp.take(pending, xp.nonzero(~xp.any(hits, axis=1))[0])
        made += count
    return Draws(row_keys[:, None], chosen[:, None])
