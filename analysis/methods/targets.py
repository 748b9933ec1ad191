"""What a probe is fitted to: classes as codes, or numbers. Each turns an estimator's output back into labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray


@dataclass(frozen=True)
class Classes:
    names: NDArray[Any]

    @classmethod
    def encode(cls, labels: NDArray[Any]) -> tuple["Classes", NDArray[Any]]:
        codes, names = pd.factorize(labels, sort=True)
        return cls(names), codes

    def decode(self, codes: NDArray[Any]) -> NDArray[Any]:
        return self.names[codes]


@dataclass(frozen=True)
class Numbers:
    offset: float
    scale: float

    @classmethod
    def encode(cls, labels: NDArray[Any], standardise: bool) -> tuple["Numbers", NDArray[Any]]:
        """One learning rate suits labels of any size only if they are standardised."""
        numbers = labels.astype(float)
        if not standardise:
            return cls(0, 1), numbers
        own = cls(float(numbers.mean()), float(numbers.std()) or 1)
        return own, ((numbers - own.offset) / own.scale).astype(np.float32)

    def decode(self, outputs: NDArray[Any]) -> NDArray[Any]:
        return np.ravel(outputs).astype(float) * self.scale + self.offset


Targets = Classes | Numbers
