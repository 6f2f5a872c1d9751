"""Shrinking covariance matrices towards a diagonal."""

import numpy as np

from gpuclf.backend import Array, namespace
from gpuclf.core.batch import Batch, Path
from gpuclf.core.rules import NONE, number, one_of
from gpuclf.ops.classwise import safe_divide
from gpuclf.ops.moments import Moments, class_shares
from gpuclf.ops.rows import columns, inner, reduce_rows, take_rows

SHRINKAGE = NONE | one_of("auto") | number(0, 1, "[]")


def any_automatic(path: Path) -> bool:
    return any(model.shrinkage == "auto" for model in path.models)


def shrink(covariance: Array, moments: Moments, batch: Batch, path: Path) -> Array:
    """``[D, M|1, P, K|1, d, d]``: ``covariance[D, M|1, K|1, d, d]`` under each candidate's ``shrinkage``."""
    xp = batch.xp
    amount = path.values(xp, lambda model: 0.0 if model.shrinkage in (None, "auto") else model.shrinkage)
    shrunk = _towards_sphere(covariance[:, :, None, ...], amount[..., None])
    if not any_automatic(path):
        return shrunk
    automatic = path.values(xp, lambda model: model.shrinkage == "auto", bool)[..., None, None, None]
    return xp.where(automatic, _ledoit_wolf(covariance, moments, batch)[:, :, None, ...], shrunk)


def _towards_sphere(covariance: Array, amount: Array) -> Array:
    xp, features = namespace(covariance), covariance.shape[-1]
    sphere = (amount * xp.linalg.trace(covariance) / features)[..., None, None] * xp.eye(features, dtype=xp.float64)
    return (1 - amount)[..., None, None] * covariance + sphere


def _ledoit_wolf(covariance: Array, moments: Moments, batch: Batch) -> Array:
    """Ledoit and Wolf's estimate for each class, made on standardised features."""
    xp, features = batch.xp, batch.n_features
    spread = xp.sqrt(xp.linalg.diagonal(covariance))
    scale = safe_divide(xp.ones_like(spread), spread)
    correlation = covariance * scale[..., :, None] * scale[..., None, :]
    weight = moments.weight[..., 0]
    norm = xp.sum(correlation**2, axis=(-2, -1))
    distance = norm - xp.linalg.trace(correlation) ** 2 / features  # from the sphere, squared
    error = safe_divide(safe_divide(_fourth_powers(batch, moments.mean, scale), weight) - norm, weight)
    amount = xp.maximum(safe_divide(xp.minimum(error, distance), distance), 0.0)
    spread = xp.where(spread > 0, spread, 1.0)
    return _towards_sphere(correlation, amount) * spread[..., :, None] * spread[..., None, :]


@np.errstate(all="ignore")
def _fourth_powers(batch: Batch, mean: Array, scale: Array) -> Array:
    """``[D, M|1, K]``: the weighted sum of ``|z|⁴`` over each class's standardised rows z."""
    xp = batch.xp

    def block(rows: slice) -> Array:
        member, shares = class_shares(batch.y, batch.weights, batch.n_classes, rows)
        factor = scale.mT @ xp.astype(shares > 0, xp.float64)  # 0 for an absent row
        z = (columns(take_rows(batch.X, rows)) - mean.mT @ member) * factor
        return inner(shares, xp.sum(z * z, axis=-2, keepdims=True) ** 2)[..., 0]

    row_bytes = 32 * batch.n_sets * batch.n_members * (batch.n_features + batch.n_classes)
    return reduce_rows(xp, block, batch.n_rows, row_bytes=row_bytes, result_bytes=0)
