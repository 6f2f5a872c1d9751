"""The base of classifiers that are built on one other estimator, gpuclf's or not."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from sklearn.base import MetaEstimatorMixin
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from gpuclf.backend import Array
from gpuclf.models.base import Classifier, Model
from gpuclf.models.batch import Batch, Path
from gpuclf.models.features import Accepts, Schema
from gpuclf.models.foreign import as_model


def inner_has(method: str) -> Callable[[Any], bool]:
    """The condition, for ``available_if``, that the inner estimator has this method."""
    return lambda self: hasattr(self.estimator, method)


def inner_path(path: Path) -> Path:
    return path.nested(lambda model: model._inner)


class Wrapper(MetaEstimatorMixin, Classifier):
    """It takes the input that its ``estimator`` takes, and inherits its seed and its path."""

    estimator: Any

    @property
    def _inner(self) -> Model:
        return as_model(self.estimator)

    @property
    def random_state(self) -> Any:
        return getattr(self._inner, "random_state", 0)

    def _check_params(self) -> None:
        super()._check_params()
        self._inner._check_params()

    def _path_params(self) -> frozenset[str]:
        return frozenset(f"estimator__{name}" for name in self._inner._path_params())

    def _accepts(self) -> Accepts:
        return self._inner._accepts()

    def _read(self, X: Any, schema: Schema | None = None) -> tuple[Array, Schema]:
        return self._inner._read(X, schema)

    def _read_batch(self, X: Any, y: Any, sample_weight: Any = None) -> tuple[Batch, Schema]:
        batch, schema = super()._read_batch(X, y, sample_weight)
        xp, weights = batch.xp, batch.weights
        copies = weights is not None and not has_fit_parameter(self.estimator, "sample_weight")
        if copies and bool(xp.any(weights != xp.floor(weights))):
            raise ValueError(
                f"{type(self.estimator).__name__} takes no sample_weight, so weights must be whole numbers."
            )
        return batch, schema

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = deepcopy(inner.input_tags)
        tags.classifier_tags.poor_score = inner.classifier_tags is not None and inner.classifier_tags.poor_score
        return tags
