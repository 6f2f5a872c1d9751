"""What every flag can do, given its geometry and its posterior."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from gpuclf.backend import Array, Namespace, block_size, map_blocks, namespace, resolve_device
from gpuclf.docstrings import documented
from gpuclf.flags.descriptions import FLAGS
from gpuclf.flags.lattice import Box, box_mean
from gpuclf.ops.classwise import one_hot
from gpuclf.ops.labels import as_array, encode, is_numeric, read_vector
from gpuclf.ops.normal import normal_pair
from gpuclf.ops.random import stream, uniform

_MOST_NOISE = 1e6
# Posteriors square distances in units of the noise, which must not overflow. No float32 point can tell.
_LEAST_NOISE = 1e-100
_ROW_BITS = 40  # a counter is a column of draws, then a row, so neither disturbs the other's numbering


@documented(FLAGS)
@dataclass(frozen=True)
class Flag(ABC):
    """A classification problem whose Bayes rule is known exactly.

    X is uniform on a box, and its label is the flag's colour at X + noise·ε, with ε standard normal. `gpuclf.flag`
    gives the built-in flags. For your own, write a subclass with ``class_names``, ``colours``, `class_at` and
    `blurred`; or if it is made of rectangles, use `gpuclf.flags.GridFlag`.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $attributes

    Examples
    --------
    >>> from gpuclf.flags import Flag, normal_cdf
    >>> class Bend(Flag):
    ...     class_names = ("green", "gold")
    ...     colours = ("seagreen", "gold")
    ...
    ...     def class_at(self, z0, z1):
    ...         return z1 > z0
    ...
    ...     def blurred(self, x0, x1, sigma):
    ...         gold = normal_cdf((x1 - x0) / (sigma * 2**0.5))
    ...         return 1 - gold, gold
    >>> Bend(noise=0.2).posterior([[0.0, 0.0], [0.0, 0.2]]).round(2)
    array([[0.5 , 0.5 ],
           [0.24, 0.76]])
    """

    noise: float = 0.1
    extra_features: int = 0

    class_names: ClassVar[Sequence[str]]
    colours: ClassVar[Sequence[str]]  # anything that Matplotlib reads as a colour
    box: ClassVar[Box] = ((-1.0, 1.0), (-1.0, 1.0))  # the range of x₀, then of x₁

    @abstractmethod
    def class_at(self, z0: Array, z1: Array) -> Array:
        """The class of the noiseless flag at some points, inside the box or not.

        Parameters
        ----------
        z0, z1 : array of float64
            The points' two coordinates, in any one shape, on any device.

        Returns
        -------
        array of integers or booleans
            Each point's class number.
        """

    @abstractmethod
    def blurred(self, x0: Array, x1: Array, sigma: float) -> Sequence[Array]:
        """For each class, the chance that `class_at` gives it at x + σε, with ε standard normal.

        Parameters
        ----------
        x0, x1 : array of float64
            The points' two coordinates, in any one shape, on any device.
        sigma : float
            The noise σ, which is positive.

        Returns
        -------
        sequence of arrays
            One for each class, in the shape of the coordinates.
        """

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
        """The number of classes."""
        return len(self.class_names)

    @property
    def n_features(self) -> int:
        """The number of columns in X: 2, and the extra features."""
        return 2 + self.extra_features

    def sample(self, n: int, seed: int = 0, device: str | Namespace = "cpu") -> tuple[Array, Array]:
        """Draw a data set. It is the same on every device, and is the start of any larger one with its seed.

        Parameters
        ----------
        n : int
            The number of rows.
        seed : int, default=0
            Which data set to draw.
        device : {"cpu", "cuda", "auto"}, default="cpu"
            Where to make it.

        Returns
        -------
        X : array of shape (n, n_features)
            The points, in float32.
        y : array of shape (n,)
            Their class numbers, in int64.
        """
        return self._sample("sample", n, seed, resolve_device(device))

    def _sample(self, purpose: str, n: int, seed: int, xp: Namespace) -> tuple[Array, Array]:
        key = stream(_whole("seed", seed, 0), self.name, purpose)
        with xp.active():
            X, y = self.draw(xp.asarray([key], dtype=xp.int64), _whole("n", n, 1))
            return X[0, ...], y[0, ...]

    def draw(self, keys: Array, n: int) -> tuple[Array, Array]:
        """Draw many data sets at once, as a sweep does. For one, use `sample`.

        Parameters
        ----------
        keys : array of int64, of shape (n_sets,)
            The key of each data set's random stream. The data is made on their device.
        n : int
            The rows in each data set.

        Returns
        -------
        X : array of shape (n_sets, n, n_features)
            The points, in float32.
        y : array of shape (n_sets, n)
            Their class numbers, in int64.
        """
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
        """The exact probability of each class, P(y | x).

        Parameters
        ----------
        $points

        Returns
        -------
        array of shape (n_samples, n_classes)
            In float64, on X's device.
        """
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
        """`posterior` for many data sets at once, with the rows last.

        Parameters
        ----------
        X : array of shape (..., n_samples, n_features)
            Points, which are not checked.

        Returns
        -------
        array of shape (..., n_classes, n_samples)
            In float64, on X's device.
        """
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
        """The share of each class.

        Returns
        -------
        numpy.ndarray of shape (n_classes,)
            The mean of the posterior over the box.
        """
        return _integrals(replace(self, extra_features=0))[:-1].copy()

    def bayes_accuracy(self) -> float:
        """The best accuracy that any classifier can have.

        Returns
        -------
        float
            The mean of max P(y | x) over the box, to about five digits.
        """
        return 1.0 if self.noise == 0 else float(_integrals(replace(self, extra_features=0))[-1])

    def regret(self, X: Any, predicted: Any) -> Array:
        """How much less likely each prediction is to be right than the Bayes rule's.

        Parameters
        ----------
        $points
        predicted : array-like of shape (n_samples,)
            Class numbers or ``class_names``.

        Returns
        -------
        array of shape (n_samples,)
            max P(y | x) − P(ŷ | x), on X's device.
        """
        posterior = self.posterior(X)
        xp = namespace(posterior)
        with xp.active():
            table = posterior.T
            chosen = one_hot(self.encode(predicted, table.shape[1], xp), self.n_classes)
            return xp.max(table, axis=0) - xp.sum(xp.where(chosen, table, 0.0), axis=0)

    def encode(self, labels: Any, rows: int, xp: Namespace) -> Array:
        """Turn labels into class numbers, and refuse any that is not a class of this flag.

        Parameters
        ----------
        labels : array-like of shape (rows,)
            Class numbers or ``class_names``.
        rows : int
            How many labels there must be.
        xp : gpuclf.backend.Namespace
            The device of the result.

        Returns
        -------
        array of shape (rows,)
            Class numbers, in int64.
        """
        labels = read_vector(labels, "y", rows)
        codes = encode(labels, np.arange(self.n_classes) if is_numeric(labels) else np.array(self.class_names), xp)
        if bool(xp.any(codes < 0)):
            raise ValueError(
                f"Found a label that is not a class of the flag {self.name}, whose classes are "
                f"0 to {self.n_classes - 1}: {', '.join(self.class_names)}."
            )
        return codes

    def excess_risk(self, model: Any, n: int = 100_000, seed: int = 0, device: str | Namespace | None = None) -> float:
        """The Bayes accuracy less a model's accuracy: its mean `regret` on points that `sample` never gives.

        Parameters
        ----------
        model : estimator
            Anything with ``predict`` that gives class numbers or ``class_names``.
        n : int, default=100_000
            The number of test points.
        seed : int, default=0
            Which points to draw.
        device : {"cpu", "cuda", "auto"} or None, default=None
            Where to make them. None takes the model's device.

        Returns
        -------
        float
            Never negative, and 0 for the Bayes rule.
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
