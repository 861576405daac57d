"""Fitting BP networks to any table of samples, in scikit-learn's manner."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.errors import InputError, suggestion
from nncontrol.learning import epochs
from nncontrol.learning.kalman import KalmanOutput
from nncontrol.learning.levenberg import MAX_WEIGHTS, WeightVector, one_thread
from nncontrol.learning.rules import Adam, AdaptiveRate, Delta, GradientDescent, Momentum, Normalised, Rule
from nncontrol.networks.activations import Activation, by_name
from nncontrol.networks.backprop import Network
from nncontrol.networks.samples import learned, mean_and_spread
from nncontrol.rows import as_rows

LEVENBERG_MARQUARDT = "levenberg-marquardt"
DEFAULT_RATES = {
    "delta": 0.05,
    "gradient-descent": 0.05,
    "momentum": 0.02,
    "adaptive": 0.05,
    "adam": 0.01,
    "normalised": 0.1,
    "kalman": 1.0,
    LEVENBERG_MARQUARDT: 1.0,
}
PER_SAMPLE_ONLY = ("normalised", "kalman")
WORTH_COMPILING = 30_000  # updates


@dataclass(eq=False, kw_only=True)
class Regressor:
    """BP networks fitted to a table: `Regressor(hidden=(20,)).fit(X, y).predict(X)`. It scales the columns itself.

    Each of `ensemble` networks is the best of `restarts`, and their predictions are averaged. With a
    `validation` share, each holds out its own rows, stops after `patience` epochs without gain on them, and returns to
    its best epoch. Training also stops once the mean squared error, in y's own units, is down to `goal`.
    """

    hidden: Sequence[int] = (10,)
    activation: str | Activation = "tanh"
    linear_path: bool = False
    rule: str = LEVENBERG_MARQUARDT
    rate: float | None = None
    momentum: float = 0.9
    batch_size: int = 32
    weight_decay: float = 0.0
    epochs: int = 200
    goal: float = 0.0
    validation: float = 0.0
    patience: int = 15
    restarts: int = 1
    ensemble: int = 1
    seed: int = 0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        x, target = as_rows(X, "X"), as_rows(y, "y")
        if len(x) != len(target):
            raise InputError(f"X has {len(x)} rows but y has {len(target)}")
        self._check(x.shape[1], target.shape[1], len(x))
        self.n_features_in_, self.target_shape_ = x.shape[1], np.shape(y)[1:]
        self.input_offset_, self.input_scale_ = mean_and_spread(x)
        self.output_offset_, self.output_scale_ = mean_and_spread(target)
        x, target = (x - self.input_offset_) / self.input_scale_, (target - self.output_offset_) / self.output_scale_
        self.networks_: list[Network] = []
        self.loss_curves_: list[list[float]] = []
        with one_thread():
            for rng in np.random.default_rng(self.seed).spawn(self.ensemble):
                judged, trained = np.split(rng.permutation(len(x)), [math.ceil(self.validation * len(x))])
                training = x[trained], target[trained]
                judging = (x[judged], target[judged]) if len(judged) else training
                tries = [self._train(training, judging, rng) for _ in range(self.restarts)]
                network, curve = min(tries, key=lambda each: min(each[1]))
                self.networks_.append(network)
                self.loss_curves_.append(curve)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        networks, x = learned(self, "networks_"), as_rows(X, "X")
        if x.shape[1] != self.n_features_in_:
            raise InputError(f"X has {x.shape[1]} columns, but fit() was given {self.n_features_in_}")
        x = (x - self.input_offset_) / self.input_scale_
        mean = sum(network(x) for network in networks) / len(networks)
        return (mean * self.output_scale_ + self.output_offset_).reshape(len(x), *self.target_shape_)

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """R², averaged over the outputs: 1 is perfect, and 0 is no better than their means."""
        target = as_rows(y, "y")
        error = (target - self.predict(X).reshape(target.shape)) / mean_and_spread(target)[1]
        return float(1 - np.mean(error**2))

    def get_params(self, deep: bool = True) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: object) -> Self:
        for name, value in params.items():
            if name not in self.get_params():
                raise InputError(f"unknown parameter '{name}'; {suggestion(name, self.get_params())}")
            setattr(self, name, value)
        return self

    def __sklearn_tags__(self) -> object:
        from sklearn.utils import RegressorTags, Tags, TargetTags  # only scikit-learn itself calls this

        return Tags("regressor", TargetTags(required=True, multi_output=True), regressor_tags=RegressorTags())

    def _train(
        self, training: tuple[np.ndarray, np.ndarray], judging: tuple[np.ndarray, np.ndarray], rng: np.random.Generator
    ) -> tuple[Network, list[float]]:
        """A network at its best epoch, and its error on `judging` before training and after each epoch."""
        x, target = judging
        activation = by_name(self.activation) if isinstance(self.activation, str) else self.activation
        sizes = (x.shape[1], *self.hidden, target.shape[1])
        network = Network(sizes, rng, activation=activation, linear_path=self.linear_path)
        weights, curve = WeightVector(network), list[float]()
        best, best_epoch = weights.get(), 0
        for epoch, _ in enumerate(itertools.chain([None], self._epochs(network, *training, rng))):
            curve.append(float(np.mean(((target - network(x)) * self.output_scale_) ** 2)))
            if not curve[-1] < 1e6 * curve[0] + 1e-300:
                raise InputError(f"the {self.rule} rule diverged in epoch {epoch}; lower the rate")
            # With weight decay, a later epoch can be better although its error is larger.
            if curve[-1] < curve[best_epoch] or (self.weight_decay and not self.validation):
                best, best_epoch = weights.get(), epoch
            stale = self.validation and epoch - best_epoch >= self.patience
            if stale or epoch == self.epochs or curve[-1] <= self.goal:
                break
        weights.set(best)
        return network, curve

    def _epochs(self, network: Network, x: np.ndarray, target: np.ndarray, rng: np.random.Generator) -> Iterator[None]:
        if self.rule == LEVENBERG_MARQUARDT:
            return epochs.by_levenberg_marquardt(network, x, target, self.weight_decay)
        size = 1 if self.rule in PER_SAMPLE_ONLY else self.batch_size
        # A single sample's gradient is noisy, so it takes a smaller step.
        rate = self.rate or DEFAULT_RATES[self.rule] / (1 if size > 1 or self.rule in PER_SAMPLE_ONLY else 10)
        rules: dict[str, Callable[[], Rule]] = {
            "delta": lambda: Delta(network, rate),
            "gradient-descent": lambda: GradientDescent(network, rate),
            "momentum": lambda: Momentum(network, rate, self.momentum),
            "adaptive": lambda: AdaptiveRate(network, rate, window=math.ceil(len(x) / size)),
            "adam": lambda: Adam(network, rate),
            "normalised": lambda: Normalised(network, rate, rate),
            "kalman": lambda: KalmanOutput(network, noise=1 / rate, largest_gain=1e6),
        }
        if size == 1 and len(x) * self.epochs >= WORTH_COMPILING:
            return epochs.per_sample_compiled(network, rules[self.rule](), x, target, rng)
        return epochs.in_batches(network, rules[self.rule](), x, target, size, rng)

    def _check(self, inputs: int, outputs: int, rows: int) -> None:
        if self.rule not in DEFAULT_RATES:
            raise InputError(f"unknown rule '{self.rule}'; {suggestion(str(self.rule), DEFAULT_RATES)}")
        if np.ndim(self.hidden) != 1:
            raise InputError(f"hidden lists each layer's size, as in (10,), not {self.hidden!r}")
        counts = {name: getattr(self, name) for name in ("batch_size", "epochs", "patience", "restarts", "ensemble")}
        for name, count in [*counts.items(), *(("a layer's size", size) for size in self.hidden)]:
            if not isinstance(count, int | np.integer) or count < 1:
                raise InputError(f"{name} must be a whole number of at least 1, not {count!r}")
        if not 0 <= self.validation <= 1 - 1 / rows:
            raise InputError(f"validation is a share of the rows that leaves some to train on, not {self.validation}")
        if not (0 <= self.momentum < 1 and self.weight_decay >= 0 and (self.rate is None or self.rate > 0)):
            raise InputError("rate must be positive, momentum from 0 to below 1, and weight_decay not negative")
        if self.weight_decay and self.rule != LEVENBERG_MARQUARDT:
            raise InputError(f"weight_decay needs the {LEVENBERG_MARQUARDT} rule")
        size = sum((a + 1) * b for a, b in itertools.pairwise((inputs, *self.hidden, outputs)))
        if self.rule == LEVENBERG_MARQUARDT and size > MAX_WEIGHTS:
            raise InputError(f"{self.rule} takes up to {MAX_WEIGHTS:,} weights, not {size:,}; use rule='adam'")
