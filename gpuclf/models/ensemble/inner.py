"""An ensemble around one other estimator, gpuclf's or not."""

from copy import deepcopy
from typing import Any

from sklearn.base import MetaEstimatorMixin
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from gpuclf.backend import Array
from gpuclf.models.base import Model
from gpuclf.models.features import Accepts, Schema
from gpuclf.models.foreign import as_model


class Around(MetaEstimatorMixin, Model):
    """It takes the input that its estimator takes."""

    @property
    def estimator_(self) -> Any:
        """The estimator that the ensemble is made of, unfitted."""
        check_is_fitted(self)
        return self._estimator()

    @property
    def _inner(self) -> Model:
        return as_model(self._estimator())

    def _estimator(self) -> Any:
        raise NotImplementedError

    def _check_params(self) -> None:
        super()._check_params()
        self._inner._check_params()

    def _accepts(self) -> Accepts:
        return self._inner._accepts()

    def _read(self, X: Any, schema: Schema | None = None) -> tuple[Array, Schema]:
        return self._inner._read(X, schema)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = deepcopy(get_tags(self._estimator()).input_tags)
        return tags
