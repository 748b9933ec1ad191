"""A probe's settings (`Probe`), and the functions that train one on arrays.

A probe is a small model that predicts labels from a language model's hidden states. What differs between an MLP, ridge
and a user's estimator is in `probe_kinds.py`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike, NDArray

from probestore.analysis.methods.array_checks import Features, as_features, as_labels
from probestore.analysis.methods.epochs import DevScorer, Fitted
from probestore.analysis.methods.probe_kinds import EPOCH_DEFAULTS, RidgeKind, kind_of
from probestore.analysis.methods.ridge import read_penalties
from probestore.analysis.methods.scaling import SCALINGS, Scaler
from probestore.analysis.methods.targets import Classes, Numbers, Targets
from probestore.common.errors import ProbestoreError, UnknownNameError


# Results are stored under a hash that covers these fields. So if a field is added or renamed, the results in existing
# stores no longer count as done, and are computed again.
@dataclass(frozen=True)
class Probe:
    """Which estimator to train, and how. The defaults are the recipe in docs/methods.md.

    Parameters
    ----------
    kind
        `mlp`, `linear` or `ridge`.
    name
        The name that the probe's results are stored under.
    scaling
        How features are scaled: `standard`, `global`, `centre` or `none`. The default is `standard` for `mlp` and
        `linear`, and `global` otherwise.
    patience, max_epochs
        Training stops after `patience` epochs with no gain on dev, or `max_epochs` in all. An epoch has at least 32
        steps, so it goes through a small train split several times.
    parameters
        Passed to scikit-learn's `MLPClassifier` or, where the labels are numbers, `MLPRegressor`. `ridge` takes only
        `alpha`: a penalty, or several to choose from on dev.
    estimator
        Any scikit-learn classifier or regressor, to use in place of `kind`. It is fitted once, as it is, on the scaled
        features.

    Examples
    --------
    >>> from probestore.analysis.methods import Probe
    >>> Probe("mlp", parameters={"hidden_layer_sizes": (100, 100)}).scaling
    'standard'
    >>> Probe("ridge", parameters={"alpha": [1, 100]}).penalties
    [1, 100]
    """

    kind: str = "mlp"
    name: str = "mlp"
    scaling: str = ""
    patience: int = EPOCH_DEFAULTS["patience"]
    max_epochs: int = EPOCH_DEFAULTS["max_epochs"]
    parameters: dict[str, Any] = field(default_factory=dict)
    estimator: Any = None

    def __post_init__(self) -> None:
        kind = kind_of(self)
        if not self.scaling:
            object.__setattr__(self, "scaling", kind.default_scaling)  # The dataclass is frozen.
        if self.scaling not in SCALINGS:
            raise UnknownNameError.with_choices("scaling", self.scaling, SCALINGS)
        for count in (self.patience, self.max_epochs):
            if not isinstance(count, int) or count <= 0:
                raise ProbestoreError("The probe's patience and max_epochs must be whole numbers above zero.")
        kind.check_settings(self)

    @property
    def is_ridge(self) -> bool:
        """Whether this is the built-in ridge probe."""
        return isinstance(kind_of(self), RidgeKind)

    @property
    def penalties(self) -> Sequence[float]:
        """The values of `alpha` that a ridge probe chooses from."""
        return read_penalties(self.parameters)

    @property
    def gives_probabilities(self) -> bool:
        """Whether the trained classifier has `predict_proba`."""
        return kind_of(self).gives_probabilities(self)

    def build(self, seed: int, shape: tuple[int, ...], is_numeric: bool = False) -> Any:
        """Return an unfitted scikit-learn estimator. Ridge has none.

        Parameters
        ----------
        seed
            Seeds the first weights and the shuffles.
        shape
            The shape of the training vectors, (item, dim). The batch size, learning rate and penalty follow from it.
        is_numeric
            Whether the labels are numbers, which need a regressor.
        """
        return kind_of(self).build(self, seed, shape, is_numeric)

    def encode(self, labels: NDArray[Any], is_numeric: bool) -> tuple[Targets, NDArray[Any]]:
        """Convert labels to what the estimator is fitted on: codes for classes, or floats for numbers.

        Parameters
        ----------
        labels
            The training labels.
        is_numeric
            Whether they are numbers. Those are standardised, except for a user's own regressor.

        Returns
        -------
        tuple
            An object whose `decode` turns the estimator's outputs back into labels, and the encoded labels.
        """
        if is_numeric:
            return Numbers.encode(labels, standardise=kind_of(self).standardises_numbers)
        return Classes.encode(labels)


def as_probe(probe: Any) -> Probe:
    """Return a `Probe`, given one, the name of a kind, or a scikit-learn estimator."""
    if isinstance(probe, Probe):
        return probe
    if hasattr(probe, "fit"):
        return Probe(estimator=probe)
    return Probe(probe)


def require_probabilities(probe: Probe, method: str) -> None:
    """Raise if the probe gives no probabilities. `method` names the analysis that needs them, for the message."""
    if not probe.gives_probabilities:
        raise ProbestoreError(kind_of(probe).no_probabilities_message.format(method=method, kind=probe.kind))


@dataclass(frozen=True)
class TrainedProbe:
    """A trained classifier with its scaling, as `train_probe` returns it.

    Attributes
    ----------
    classifier
        The fitted estimator. It takes scaled vectors, and predicts positions in `classes`.
    scaler
        The scaling that was fitted on the training vectors.
    classes
        The distinct training labels, sorted.
    epochs
        The number of the best epoch, and not how many were run. It is 0 for a probe that has no epochs.
    converged
        False if training reached its limit before it stopped improving.
    """

    classifier: Any
    scaler: Scaler
    classes: NDArray[Any]
    epochs: int
    converged: bool

    def predict(self, vectors: ArrayLike) -> NDArray[Any]:
        """Return a label for each vector.

        Parameters
        ----------
        vectors
            Unscaled vectors, of shape (item, dim).
        """
        features = as_features(vectors, "vectors", len(self.scaler.mean)).copy()
        self.scaler.apply(features)
        return self.classes[self.classifier.predict(features)]


def train_probe(
    vectors: ArrayLike,
    labels: ArrayLike,
    dev_vectors: ArrayLike,
    dev_labels: ArrayLike,
    *,
    probe: Probe | str | Any = "mlp",
    seed: int = 0,
) -> TrainedProbe:
    """Train a probe as `probestore analyse` does: scale on train, and keep the epoch or penalty that is best on dev.

    Parameters
    ----------
    vectors, labels
        The training items, of shapes (item, dim) and (item,).
    dev_vectors, dev_labels
        The items that decide when to stop, or which penalty to take.
    probe
        `mlp`, `linear`, `ridge`, a scikit-learn classifier, or a `Probe`.
    seed
        Seeds the first weights and the shuffles.

    Returns
    -------
    TrainedProbe

    Examples
    --------
    >>> import numpy as np
    >>> from probestore.analysis.methods import train_probe
    >>> vectors = np.random.default_rng(0).normal(size=(200, 8))
    >>> tags = np.where(vectors[:, 0] > 0, "NOUN", "VERB")
    >>> probe = train_probe(vectors[:150], tags[:150], vectors[150:], tags[150:], probe="ridge")
    >>> probe.predict([[3, 0, 0, 0, 0, 0, 0, 0]]).tolist()
    ['NOUN']
    """
    probe = as_probe(probe)
    # These are copies, since scaling works in place.
    features = as_features(vectors, "vectors").copy()
    dev_features = as_features(dev_vectors, "dev_vectors", features.shape[1]).copy()
    codes, classes = pd.factorize(as_labels(labels, "labels", len(features)), sort=True)
    dev_gold = as_labels(dev_labels, "dev_labels", len(dev_features))
    if len(classes) < 2:
        raise ProbestoreError("A probe needs two classes or more.")

    scaler = Scaler.fit(features, probe.scaling)
    scaler.apply(features)
    scaler.apply(dev_features)

    def dev_accuracy(classifier: Any) -> float:
        return (classes[classifier.predict(dev_features)] == dev_gold).mean()

    fitted = train(probe, seed, features, codes, dev_accuracy)
    return TrainedProbe(fitted.estimator, scaler, classes, fitted.epochs, fitted.converged)


def train(
    probe: Probe,
    seed: int,
    features: Features,
    labels: NDArray[Any],
    score_on_dev: DevScorer,
    by_log_loss: bool = False,
) -> Fitted:
    """Fit a probe on features that are already scaled and labels that are already encoded.

    Parameters
    ----------
    features
        Of shape (item, dim).
    labels
        Integer codes for classes, or floats for a regression.
    score_on_dev
        Scores a fitted estimator; higher is better. The built-in probes keep the epoch or penalty that scores highest.
    by_log_loss
        Whether that score is a negated log-loss. An MLP is then scored during its first epoch too.
    """
    return kind_of(probe).fit(probe, seed, features, labels, score_on_dev, by_log_loss)
