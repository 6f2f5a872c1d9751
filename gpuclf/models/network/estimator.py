"""The multilayer perceptron classifier."""

import math
import sys
from typing import Any, ClassVar

import numpy as np

from gpuclf.backend import Array, to_host
from gpuclf.core.batch import Batch, MemberSize, Memory, Path
from gpuclf.core.estimator import Classifier, fitted_attribute, store_parameters
from gpuclf.core.rules import (
    BOOLEAN,
    MOST_COUNT,
    RANDOM_STATE,
    VERBOSE,
    Domain,
    Rule,
    count,
    integer,
    number,
    one_of,
    refuse_endless,
)
from gpuclf.docstrings import documented
from gpuclf.input.features import Accepts
from gpuclf.models.network.activations import ACTIVATIONS
from gpuclf.models.network.fit import NetworkFit, fit_networks
from gpuclf.models.network.layers import Architecture
from gpuclf.models.network.solver.epoch import Schedule, step_bytes
from gpuclf.ops.rows import is_sparse

_USUAL_BATCH = 200
_MOST_PARAMETERS = 200_000_000


def _are_widths(value: Any) -> bool:
    is_list = isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim == 1)
    return all(count(1, _MOST_PARAMETERS).accepts(width) for width in (value if is_list else [value]))


_LAYERS = Rule(
    f"a positive integer of at most {_MOST_PARAMETERS:,} or a list of them", _are_widths, Domain(list_levels=1)
)
_OFF = Rule("False, since it is not supported", lambda value: isinstance(value, int | np.bool_) and not value)


@documented()
class MLPClassifier(Classifier):
    """A multilayer perceptron: a neural network of fully connected layers, trained by backpropagation with Adam.

    Each hidden layer computes ``activation(inputs @ coefs + intercepts)``, and softmax turns the last layer's values
    into probabilities. A step lowers the summed log loss of a minibatch plus ``alpha/2 · |coefs|²``, divided by the
    minibatch's total weight.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(100,)
        The number of units in each hidden layer.
    activation : {"relu", "tanh", "logistic", "identity"}, default="relu"
        The function of the hidden units.
    solver : {"adam"}, default="adam"
        The only one.
    alpha : float, default=0.0001
        The strength of the L2 penalty on the weights.
    batch_size : int or "auto", default="auto"
        The most rows in one step. ``"auto"`` is 200.
    learning_rate_init : float, default=0.001
        Adam's step size.
    max_iter : int, default=200
        The most epochs, or passes over the rows, after which the fit warns.
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new order.
    $random_state
    tol : float, default=1e-4
        An epoch makes progress if it beats the best loss so far by this much. With ``early_stopping``, that is the log
        loss on the held-out rows.
    n_iter_no_change : int or infinity, default=10
        Training stops after more than this many epochs in a row without progress.
    early_stopping : bool, default=False
        Whether to hold out a stratified share of the rows, and keep the epoch with the lowest log loss on them.
    validation_fraction : float, default=0.1
        That share.
    beta_1, beta_2 : float, default=0.9, 0.999
        How slowly Adam forgets past gradients, and their squares.
    epsilon : float, default=1e-8
        Added to the divisor of Adam's step.
    standardize : bool or "auto", default="auto"
        Whether to train on standardised features, as after a `StandardScaler`. ``"auto"`` does so if some feature is
        far from unit size: with a root mean square above 20, a mean of over 10 standard deviations, or a standard
        deviation below 0.05. A feature that is mostly zeros may have a smaller one, unless all features do.
    precision : {"float64", "float32"}, default="float64"
        Of the arithmetic in training, whatever X's type. ``"float32"`` is up to twice as fast on a CPU, but each device
        then learns a slightly different network. The fitted weights and the predictions are float64.
    learning_rate, power_t, momentum, nesterovs_momentum, max_fun : as in scikit-learn
        They belong to its other solvers. With Adam they have no effect, there or here.
    $verbose
    warm_start : bool, default=False
        Must be False.

    Attributes
    ----------
    coefs_ : list of arrays of shape (n_inputs, n_outputs)
        The weights of each layer, for X as it is given. For two classes the last layer has one unit, which points
        towards the second.
    intercepts_ : list of arrays of shape (n_outputs,)
        The biases of each layer.
    loss_curve_ : list of float
        The mean loss of each epoch's minibatches. Its penalty is that of the weights at the start of the epoch.
    loss_ : float
        The last of those.
    best_loss_ : float or None
        The lowest of them. None with ``early_stopping``.
    validation_scores_ : list of float or None
        The accuracy on the held-out rows after each epoch. None without ``early_stopping``.
    best_validation_score_ : float or None
        The highest of those, which need not be that of the epoch that was kept.
    standardized_ : bool
        Whether the network was trained on standardised features.
    n_iter_ : int
        The number of epochs.
    t_ : int
        The number of rows trained on, over all epochs.
    n_layers_ : int
        The number of layers, with the input and the output.
    n_outputs_ : int
        The number of units in the last layer.
    out_activation_ : str
        ``"logistic"`` for two classes, and else ``"softmax"``.
    $classes_
    $n_features_in_
    $feature_names_in_

    Examples
    --------
    >>> import gpuclf
    >>> japan = gpuclf.flag("japan")
    >>> model = gpuclf.MLPClassifier(16, learning_rate_init=0.03, tol=1e-3, random_state=0).fit(*japan.sample(1000))
    >>> [weights.shape for weights in model.coefs_]
    [(2, 16), (16, 1)]
    >>> model.loss_curve_[-1] < model.loss_curve_[0] / 2
    True
    """

    _rules: ClassVar = {
        "hidden_layer_sizes": _LAYERS,
        "activation": one_of(*ACTIVATIONS),
        "solver": Rule("'adam', since the other solvers are not supported", one_of("adam").accepts),
        "alpha": number(0),
        "batch_size": one_of("auto") | integer(1),
        "learning_rate": one_of("constant", "invscaling", "adaptive"),
        "learning_rate_init": number(0, ends="()"),
        "power_t": number(0),
        "max_iter": integer(1),
        "shuffle": BOOLEAN,
        "random_state": RANDOM_STATE,
        "tol": number(0),
        "verbose": VERBOSE,
        "warm_start": _OFF,
        "momentum": number(0, 1, "[]"),
        "nesterovs_momentum": BOOLEAN,
        "early_stopping": BOOLEAN,
        "validation_fraction": number(0, 1),
        "beta_1": number(0, 1),
        "beta_2": number(0, 1),
        "epsilon": number(0, ends="()"),
        "n_iter_no_change": integer(1) | Rule("infinity", number(math.inf, math.inf, "[]").accepts),
        "max_fun": integer(1),
        "standardize": one_of("auto") | BOOLEAN,
        "precision": one_of("float64", "float32"),
    }

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        standardize: bool | str = "auto",
        precision: str = "float64",
    ) -> None:
        store_parameters(self, locals())

    def _check_params(self) -> None:
        super()._check_params()
        if self.early_stopping and self.validation_fraction == 0:
            raise ValueError("early_stopping needs a validation_fraction above 0.")
        if self.n_iter_no_change > MOST_COUNT:
            refuse_endless(type(self).__name__, self.max_iter, "a smaller n_iter_no_change ends the fit")

    def _accepts(self) -> Accepts:
        return Accepts(sparse=True)

    def _path_params(self) -> frozenset[str]:
        return frozenset({"alpha", "learning_rate_init"})

    def _architecture(self, features: int, classes: int, sparse: bool) -> Architecture:
        widths = (features, *map(int, np.atleast_1d(self.hidden_layer_sizes)), classes)
        return Architecture(widths, self.activation, self.precision, sparse)

    def _schedule(self) -> Schedule:
        return Schedule(
            batch_size=_USUAL_BATCH if self.batch_size == "auto" else int(self.batch_size),
            max_iter=int(self.max_iter),
            shuffle=bool(self.shuffle),
            tol=float(self.tol),
            n_iter_no_change=float(min(self.n_iter_no_change, sys.float_info.max)),
            beta_1=float(self.beta_1),
            beta_2=float(self.beta_2),
            epsilon=float(self.epsilon),
        )

    def _memory(self, size: MemberSize) -> Memory:
        # Each network has its rows in an epoch's order, Adam's state before and after the epoch, and one step's values.
        architecture = self._architecture(size.sparse_features or size.features, size.classes, size.sparse_features > 0)
        step = step_bytes(architecture, min(size.rows, self._schedule().batch_size))
        return Memory(8 * 6 * size.rows + size.candidates * (8 * (10 * size.rows + 8 * architecture.size) + step))

    def _fit_batch(self, batch: Batch, path: Path) -> NetworkFit:
        architecture = self._architecture(batch.n_features, batch.n_classes, is_sparse(batch.X))
        if architecture.size > _MOST_PARAMETERS:
            raise ValueError(
                f"A network may have at most {_MOST_PARAMETERS:,} weights, and this one has {architecture.size:,}. "
                "Make hidden_layer_sizes smaller."
            )
        held_out = self.validation_fraction if self.early_stopping else None
        return fit_networks(batch, path, architecture, self._schedule(), self.standardize, held_out)

    def _layers(self) -> tuple[list[Array], list[Array]]:
        """The weights and biases as scikit-learn has them."""
        fit = self._state
        weights = [w[0, 0, 0, ...].T for w in fit.weights]
        biases = [b[0, 0, 0, :] for b in fit.biases]
        weights[0] = weights[0] * fit.scale[0, 0, 0, :, None]
        biases[0] = biases[0] - fit.centre[0, 0, 0, :] @ weights[0]
        if self.n_outputs_ == 1:  # the first class's unit is held at 0
            weights[-1] = weights[-1][:, 1:]
            biases[-1] = biases[-1][1:]
        return weights, biases

    def _by_epoch(self, table: Array) -> list[float]:
        values = to_host(table)[0, 0, 0]
        return values[~np.isnan(values)].tolist()

    @fitted_attribute
    def coefs_(self) -> list[Array]:
        return self._layers()[0]

    @fitted_attribute
    def intercepts_(self) -> list[Array]:
        return self._layers()[1]

    @fitted_attribute
    def loss_curve_(self) -> list[float]:
        return self._by_epoch(self._state.losses)

    @fitted_attribute
    def loss_(self) -> float:
        return self.loss_curve_[-1]

    @fitted_attribute
    def best_loss_(self) -> float | None:
        return min(self.loss_curve_) if self._state.validation_scores is None else None

    @fitted_attribute
    def validation_scores_(self) -> list[float] | None:
        scores = self._state.validation_scores
        return None if scores is None else self._by_epoch(scores)

    @fitted_attribute
    def best_validation_score_(self) -> float | None:
        return None if self.validation_scores_ is None else max(self.validation_scores_)

    @fitted_attribute
    def standardized_(self) -> bool:
        return bool(to_host(self._state.standardized)[0, 0, 0])

    @fitted_attribute
    def n_iter_(self) -> int:
        return len(self.loss_curve_)

    @fitted_attribute
    def t_(self) -> int:
        return self.n_iter_ * int(to_host(self._state.n_rows)[0, 0, 0])

    @fitted_attribute
    def n_layers_(self) -> int:
        return len(self._state.weights) + 1

    @fitted_attribute
    def n_outputs_(self) -> int:
        classes = self._state.biases[-1].shape[-1]
        return 1 if classes == 2 else classes

    @fitted_attribute
    def out_activation_(self) -> str:
        return "logistic" if self.n_outputs_ == 1 else "softmax"
