"""What every flag can do, given its geometry and its posterior."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from gpuclf.backend import Array, Namespace, block_size, map_blocks, namespace, resolve_device
from gpuclf.flags.lattice import Box, box_mean
from gpuclf.ops.classwise import one_hot
from gpuclf.ops.labels import as_array, encode, is_numeric, read_vector
from gpuclf.ops.normal import normal_pair
from gpuclf.ops.random import stream, uniform

_MOST_NOISE = 1e6
# Posteriors square distances in units of the noise, which must not overflow. No float32 point can tell.
_LEAST_NOISE = 1e-100
_ROW_BITS = 40  # a counter is a column of draws, then a row, so neither disturbs the other's numbering


@dataclass(frozen=True)
class Flag(ABC):
    """X is uniform on a box, and its label is the flag's colour at X + noise·ε, with ε standard normal.

    ``extra_features`` adds irrelevant columns, uniform on [-1, 1]. A subclass gives `class_names`,
    `colours`, `class_at` and `blurred`, and may give `box`.
    """

    noise: float = 0.1
    extra_features: int = 0

    class_names: ClassVar[Sequence[str]]
    colours: ClassVar[Sequence[str]]  # anything that Matplotlib reads as a colour
    box: ClassVar[Box] = ((-1.0, 1.0), (-1.0, 1.0))  # the range of x₀, then of x₁

    @abstractmethod
    def class_at(self, z0: Array, z1: Array) -> Array:
        """The class of the noiseless flag at ``float64`` points, inside the box or not."""

    @abstractmethod
    def blurred(self, x0: Array, x1: Array, sigma: float) -> Sequence[Array]:
        """For each class, the chance that `class_at` gives it at x + σε. σ is positive."""

    def __post_init__(self) -> None:
        if not (_is_number(self.noise) and 0 <= self.noise <= _MOST_NOISE):
            raise ValueError(f"noise must be a non-negative number up to {_MOST_NOISE:g}; got {self.noise!r}.")
        object.__setattr__(self, "noise", abs(float(self.noise)))
        object.__setattr__(self, "extra_features", _whole("extra_features", self.extra_features, 0))
        names, colours = getattr(self, "class_names", ()), getattr(self, "colours", ())
        if len(names) < 2 or len(colours) != len(names):
            raise ValueError(f"{self.name} needs two or more class_names, and as many colours.")
        if np.shape(self.box) != (2, 2) or not all(-np.inf < low < high < np.inf for low, high in self.box):
            raise ValueError(f"The box of {self.name} must be ((left, right), (bottom, top)); got {self.box!r}.")

    @property
    def name(self) -> str:
        """What `gpuclf.flag` and a sweep file call this flag."""
        kind = type(self)
        built_in = kind.__module__.startswith("gpuclf.flags.")
        return kind.__name__.lower() if built_in else f"{kind.__module__}.{kind.__qualname__}"

    @property
    def n_classes(self) -> int:
        return len(self.class_names)

    @property
    def n_features(self) -> int:
        return 2 + self.extra_features

    def sample(self, n: int, seed: int = 0, device: str | Namespace = "cpu") -> tuple[Array, Array]:
        """``X[n, d]`` float32 and ``y[n]`` int64: the same on every device, and the start of any larger sample."""
        return self._sample("sample", n, seed, resolve_device(device))

    def _sample(self, purpose: str, n: int, seed: int, xp: Namespace) -> tuple[Array, Array]:
        key = stream(_whole("seed", seed, 0), self.name, purpose)
        with xp.active():
            X, y = self.draw(xp.asarray([key], dtype=xp.int64), _whole("n", n, 1))
            return X[0, ...], y[0, ...]

    def draw(self, keys: Array, n: int) -> tuple[Array, Array]:
        """``X[D, n, d]`` float32 and ``y[D, n]`` int64: a data set from each ``int64`` stream key, on its device."""
        xp, sets = namespace(keys), keys.shape[0]
        X = xp.empty((sets, n, self.n_features), dtype=xp.float32)
        y = xp.empty((sets, n), dtype=xp.int64)
        # Two columns of draws make the noise, and the rest make the features.
        columns = xp.arange(2 + self.n_features, dtype=xp.int64)[:, None, None] << _ROW_BITS

        def fill(block: slice) -> None:
            u = uniform(keys[:, None], columns + xp.arange(block.start, block.stop, dtype=xp.int64))
            noisy = []
            for axis, epsilon in enumerate(normal_pair(u[0, ...], u[1, ...])):
                low, high = self.box[axis]
                x = xp.astype(low + (high - low) * u[2 + axis, ...], xp.float32)
                X[:, block, axis] = x
                # The noise goes on the rounded point, so that its posterior is exact.
                noisy.append(xp.astype(x, xp.float64) + self.noise * epsilon)
            y[:, block] = xp.astype(self.class_at(*noisy), xp.int64, copy=False)
            if self.extra_features:
                X[:, block, 2:] = xp.astype(xp.moveaxis(2 * u[4:, ...] - 1, 0, -1), xp.float32)

        map_blocks(xp, fill, n, block_size(xp, sets * (128 + 32 * self.n_features)))
        return X, y

    def posterior(self, X: Any) -> Array:
        """``[q, K]`` float64: the exact P(y | x), where X lives. X may leave out the extra features."""
        X = as_array(X)
        xp = namespace(X)
        if X.ndim != 2 or X.shape[0] == 0 or X.shape[1] not in (2, self.n_features):
            raise ValueError(f"X must have one or more rows of {self.n_features} features; got shape {X.shape}.")
        if not is_numeric(X):
            X = X.astype(np.float64)
        with xp.active():
            if not bool(xp.all(xp.isfinite(X[:, :2]))):
                raise ValueError("Input X contains NaN or infinity.")
            return xp.contiguous(self.posterior_table(X).T)

    def posterior_table(self, X: Array) -> Array:
        """``[..., K, q]`` float64 from ``X[..., q, d]``, which is not checked."""
        xp = namespace(X)
        *lead, rows, _ = X.shape
        table = xp.empty((*lead, self.n_classes, rows), dtype=xp.float64)

        def fill(block: slice) -> None:
            x0, x1 = (xp.astype(X[..., block, axis], xp.float64) for axis in range(2))
            if self.noise == 0:
                labels = xp.astype(self.class_at(x0, x1), xp.int64, copy=False)
                table[..., block] = xp.astype(one_hot(labels, self.n_classes), xp.float64)
                return
            chances = self.blurred(x0, x1, max(self.noise, _LEAST_NOISE))
            for label, chance in zip(range(self.n_classes), chances, strict=True):
                table[..., label, block] = xp.minimum(xp.maximum(chance, 0.0), 1.0)  # differences can round past

        map_blocks(xp, fill, rows, block_size(xp, int(np.prod(lead)) * (128 + 16 * self.n_classes)))
        return table

    def priors(self) -> np.ndarray:
        """``[K]`` on the host: the share of each class."""
        return _integrals(replace(self, extra_features=0))[:-1].copy()

    def bayes_accuracy(self) -> float:
        """The best accuracy that any classifier can have: the mean over the box of max P(y | x)."""
        return 1.0 if self.noise == 0 else float(_integrals(replace(self, extra_features=0))[-1])

    def regret(self, X: Any, predicted: Any) -> Array:
        """``[q]``: max P(y | x) − P(ŷ | x), for predictions that are class numbers or `class_names`."""
        posterior = self.posterior(X)
        xp = namespace(posterior)
        with xp.active():
            table = posterior.T
            chosen = one_hot(self.encode(predicted, table.shape[1], xp), self.n_classes)
            return xp.max(table, axis=0) - xp.sum(xp.where(chosen, table, 0.0), axis=0)

    def encode(self, labels: Any, rows: int, xp: Namespace) -> Array:
        """``[rows]`` class numbers on ``xp``, from class numbers or `class_names`."""
        labels = read_vector(labels, "y", rows)
        codes = encode(labels, np.arange(self.n_classes) if is_numeric(labels) else np.array(self.class_names), xp)
        if bool(xp.any(codes < 0)):
            raise ValueError(
                f"Found a label that is not a class of the flag {self.name}, whose classes are "
                f"0 to {self.n_classes - 1}: {', '.join(self.class_names)}."
            )
        return codes

    def excess_risk(self, model: Any, n: int = 100_000, seed: int = 0, device: str | Namespace | None = None) -> float:
        """The Bayes accuracy less the model's: its mean `regret` on n points that `sample` never gives.

        The model is anything with ``predict``. The points are made on its device unless ``device`` is given.
        """
        if not hasattr(model, "predict"):
            raise TypeError(f"excess_risk needs a fitted model with a predict method; got {type(model).__name__}.")
        xp = namespace(getattr(model, "classes_", None)) if device is None else resolve_device(device)
        X, _ = self._sample("excess risk", n, seed, xp)
        with xp.active():
            return float(xp.mean(self.regret(X, model.predict(X))))


@lru_cache(maxsize=1024)
def _integrals(flag: Flag) -> np.ndarray:
    """``[K + 1]``: the priors, then the Bayes accuracy. The host computes them, so all devices share them."""

    def integrand(X: np.ndarray) -> np.ndarray:
        table = flag.posterior_table(X)
        return np.vstack([table, table.max(axis=0)])

    return box_mean(integrand, flag.box, detail=flag.noise)


def _whole(name: str, value: Any, least: int) -> int:
    if not (_is_number(value) and least <= value < np.inf and value % 1 == 0):
        raise ValueError(f"{name} must be a whole number, at least {least}; got {value!r}.")
    return int(value)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
