"""Training the ridge probe on one layer, which is read a block at a time and never held whole."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probestore.analysis.engine.worker_cache import leftovers
from probestore.analysis.inputs.labelled import Dataset
from probestore.analysis.methods.ridge import Ridge, fit_ridges
from probestore.analysis.supervised.trainer import Outcome, Predictor, Trainer
from probestore.core.tasks.baselines import CONTROL
from probestore.core.tasks.scorers import Labels

_BYTES_A_SEED = 64  # For each word: its control label, and what is predicted for it.
_MATRICES = 5  # The Gram matrix, and what factorising it takes.
_BLOCKS = 4  # As stored, as read, and beside it the block that holds a head or the end of a span.


class RidgeTrainer(Trainer):
    """It has no `features`, and has a `scaler` once it has fitted."""

    seeds_share_work = True

    @classmethod
    def memory(cls, dataset: Dataset, seeds: int) -> int:
        width = dataset.task.unit.width * dataset.group.dim
        rows = sum(group.rows for group in dataset.groups.values())
        block = min(dataset.group.block_rows, rows) * width * 4
        return dataset.memory_of_labels + rows * seeds * _BYTES_A_SEED + _BLOCKS * block + _MATRICES * width**2 * 8

    def _load(self) -> None:
        """Each fit reads the layer as it goes."""

    @property
    def scaled_mean(self) -> NDArray[np.float64]:
        return self._shared.scaled_mean

    def fit(self, labels: dict[str, Labels], seed: int) -> Predictor:
        return self._fit_together([labels])[0][0]

    def fit_for_seeds(self, seeds: Sequence[int]) -> list[Predictor]:
        return [self.fit(self.gold(), 0)] * len(seeds)

    def outcomes(self, seeds: Sequence[int], controlled: bool) -> Iterator[dict[str, Outcome]]:
        """A seed changes only the control's labels."""
        labellings = [self.gold(), *(self.control(seed) for seed in seeds if controlled)]
        predictors, on_dev = zip(*self._fit_together(labellings), strict=True)
        on_test = self._outputs([predictor.estimator for predictor in predictors], "test")
        own, *controls = (
            Outcome(predictor, labels, {"dev": dev, "test": predictor.labels_for(self.examples["test"], test)})
            for predictor, labels, dev, test in zip(predictors, labellings, on_dev, on_test, strict=True)
        )
        for at in range(len(seeds)):
            yield {"": own, CONTROL.prefix: controls[at]} if controlled else {"": own}

    def _fit_together(self, labellings: Sequence[dict[str, Labels]]) -> list[tuple[Predictor, Labels]]:
        """For each labelling, the fit whose penalty is best on dev, and what it predicts there."""
        encodings = [self._encoded(labels) for labels in labellings]
        by_labelling = self._fit_every_penalty([encoded for _, encoded in encodings])
        outputs = iter(self._outputs([fit for fits in by_labelling for fit in fits], "dev"))
        dev, chosen = self.examples["dev"], []
        for labels, (unfitted, _), fits in zip(labellings, encodings, by_labelling, strict=True):
            score = self._judge(labels)
            tried = ((unfitted.using(fit, alpha=fit.alpha), unfitted.labels_for(dev, next(outputs))) for fit in fits)
            chosen.append(max(tried, key=lambda pair: score(pair[1])))
        return chosen

    def _fit_every_penalty(self, labellings: Sequence[NDArray[Any]]) -> list[list[Ridge]]:
        train, probe = self.examples["train"], self.probe
        # The next task often has the same vectors.
        kept = leftovers("ridge", (train.address_of_vectors, self.layer, probe.scaling))
        self._shared, fits = fit_ridges(
            train.runs(self.layer), labellings, probe.penalties, probe.scaling, known=kept.get("factorisation")
        )
        kept["factorisation"], self.scaler = self._shared, self._shared.scaler
        return fits

    def _outputs(self, fits: Sequence[Ridge], split: str) -> list[NDArray[Any]]:
        """Each fit's, from one pass over the split."""
        scaled = map(self.scaler.apply, self.examples[split].runs(self.layer))
        by_run = [[fit.predict(features) for fit in fits] for features in scaled]
        return [np.concatenate(own) for own in zip(*by_run, strict=True)]
