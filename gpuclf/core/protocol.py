"""All that ``selection/`` and ``sweep/`` may ask of an estimator, apart from scikit-learn's public methods.

`as_model` puts any estimator under the batch contract, and `Path.fit` fits it. The functions here answer every other
question from what the model declares (see `Model`), so those packages name no model and read no private attribute.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from gpuclf.backend import Array, move, namespace, to_host
from gpuclf.core.batch import Batch, Fitted, MemberSize
from gpuclf.core.estimator.base import Estimator
from gpuclf.core.estimator.model import Model
from gpuclf.core.foreign import sklearn_private
from gpuclf.core.foreign.fits import USUAL_DOMAINS, Foreign, is_batchable, usual_domain
from gpuclf.core.pipelines.adapter import Piped, seeded, suits_adapter
from gpuclf.core.pipelines.front import ending_in, fit_front
from gpuclf.core.rules import Domain, Ends
from gpuclf.input.features import Accepts, Schema
from gpuclf.input.labels import decode

__all__ = [
    "accepts",
    "as_model",
    "check_params",
    "check_params_deeply",
    "check_value",
    "decides_by_class",
    "domain_of",
    "fit_with_classes",
    "fits_on_host",
    "fitted_copy",
    "front_key",
    "gives_decisions",
    "gives_probabilities",
    "is_batchable",
    "is_piped",
    "member_bytes",
    "path_params",
    "read_batch",
    "reads_numbers",
    "seeded",
    "usual_domain",
    "working_bytes",
    "working_on",
]

# Of a class, before there is an estimator.


def check_value(kind: type, name: str, value: Any) -> None:
    """Raise ``ValueError`` if the class never takes this value for the parameter."""
    if not issubclass(kind, Estimator):
        sklearn_private.check_constraint(kind, name, value)
    elif name in kind._rules:
        kind._rules[name].check(kind.__name__, name, value)


def domain_of(kind: type, name: str) -> Domain:
    """What the parameter's rule declares. Where the rule leaves something open, the name keeps its usual meaning."""
    rule = kind._rules.get(name) if issubclass(kind, Estimator) else None
    if rule is None or rule.domain == Domain():
        return usual_domain(name)
    own = rule.domain
    usual = USUAL_DOMAINS.get(name, Domain())
    if own.integers is None and own.reals is None:
        return Domain(list_levels=(own | usual).list_levels, per_class=(own | usual).per_class)
    # For a parameter that takes a number or a list of them, a plain list is a grid of numbers.
    open_ends: Ends = (None, None)
    if own.reals == open_ends:
        return Domain(own.integers or usual.integers, usual.reals or usual.integers or open_ends)
    return Domain(own.integers, own.reals)


# Of an estimator, before any fit.


def as_model(estimator: Any) -> Model:
    """The estimator under the batch contract: itself if it `is_batchable`, and else in an adapter."""
    if is_batchable(estimator):
        return estimator
    return Piped.of(estimator) if suits_adapter(estimator) else Foreign(estimator)


def check_params(model: Model) -> None:
    """Raise ``ValueError`` for a parameter that no data could make right."""
    model._check_params()


def check_params_deeply(value: Any) -> None:
    """`check_params` for an estimator of any library, and for all estimators among its parameters."""
    if isinstance(value, Estimator):
        value._check_params()
    else:
        sklearn_private.check_constraints(value)
    if isinstance(value, BaseEstimator | list):
        for inner in value if isinstance(value, list) else vars(value).values():
            check_params_deeply(inner)


def accepts(model: Model) -> Accepts:
    """What the model takes beyond a dense table of finite numbers."""
    return model._accepts()


def path_params(model: Model) -> frozenset[str]:
    """The parameters in which candidates may differ and still share a fit, named as ``set_params`` takes them."""
    return model._path_params()


def member_bytes(models: Sequence[Model], rows: int, features: int, classes: int, sparse_features: int = 0) -> float:
    """A rough figure for the memory of one member, fitted and scored along a path, to size batches with."""
    size = MemberSize(rows, features, classes, len(models), sparse_features)
    features_and_scores = 8 * rows * (features + classes * (1 + len(models) / 4))
    return features_and_scores + max(model._memory(size).kept for model in models)


def working_bytes(models: Sequence[Model], rows: int, features: int, classes: int) -> float:
    """What one member may take beyond `member_bytes`. A model keeps the total of this within the budget by itself."""
    size = MemberSize(rows, features, classes, len(models))
    return max(model._memory(size).working for model in models)


def gives_probabilities(estimator: Any) -> bool:
    """Whether `Fitted.to_proba` may be scored."""
    return hasattr(estimator.estimator if is_piped(estimator) else estimator, "predict_proba")


def gives_decisions(estimator: Any) -> bool:
    """Whether `Fitted.to_decision` may be scored."""
    return hasattr(estimator.estimator if is_piped(estimator) else estimator, "decision_function")


def decides_by_class(estimator: Any) -> bool:
    """Whether a batch's `Fitted.to_decision` may be returned in place of ``decision_function``."""
    return as_model(estimator)._decides_by_class()


def fits_on_host(model: Model) -> bool:
    """Whether a batch is only a loop of single fits on the CPU."""
    return isinstance(model, Foreign)


def is_piped(model: Model) -> bool:
    """Whether it stands for a pipeline whose last step is batched."""
    return isinstance(model, Piped)


def reads_numbers(model: Model) -> bool:
    """Whether a batch's X can be the data, on the device. If not, other code gets the rows as the user has them."""
    return model.fits_together if isinstance(model, Piped) else not fits_on_host(model)


def front_key(model: Model) -> object:
    """Equal for pipelines that fit their earlier steps only once if given the very same batch. None for others."""
    return model.front_key if isinstance(model, Piped) else None


# With a user's data.


def working_on(model: Model, X: Any) -> AbstractContextManager[None]:
    """A context in which X's device is current, and threads are capped by the model's ``n_jobs``."""
    return model._working_on(X)


def read_batch(model: Model, X: Any, y: Any, **params: Any) -> tuple[Batch, Schema]:
    """The data as the model's ``fit`` reads it: a batch of one, and its columns."""
    model._check_params()
    if isinstance(model, Piped):
        return model.read_arguments(X, y, params)
    return clone(model)._read_batch(X, y, **params)  # which draws from a ``random_state`` that is a generator


def fitted_copy(model: Model, batch: Batch, fitted: Fitted, schema: Schema) -> Any:
    """What ``clone(model).fit`` gives on a batch of one, made from a fit of that batch that `Fitted.pick` gave."""
    if isinstance(model, Piped):
        return model._holding(fitted, schema, batch.classes, inspect=True)
    if isinstance(model, Foreign):
        return model._holding(fitted, schema, batch.classes)
    copy = clone(model)
    copy._keep(batch, fitted, schema)
    return copy


def fit_with_classes(model: Model, X: Any, codes: Array, classes: np.ndarray, schema: Schema | None = None) -> Any:
    """Like ``model.fit(X, classes[codes])``, but the model also knows the classes that no row has.

    Given the ``schema`` of a larger table, it reads the columns as they were read there, with all their categories.
    """
    if isinstance(model, Piped):
        fit = fit_front(model.front, X, decode(codes, classes), {}, one_class=np.ptp(to_host(codes)) == 0)
        codes = move(fit.codes(classes), namespace(fit.X))
        return ending_in(fit.front, fit_with_classes(model.estimator, fit.X, codes, classes))
    with model._working_on(X):
        X, schema = model._read(X, schema)
        return model._fit_one(model._batch_of_one(X, schema, codes, classes), schema)
