"""The least-squares eraser (LEACE, Belrose et al. 2023), from sums that are gathered a batch at a time.

In whitened space, where the states have unit variance in every direction, an eraser projects a few directions out.
LEACE takes those that covary with the label. concept-erasure is the tests' oracle: here several labels share one
covariance, and each eraser has a given rank.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import torch

# As a share of the largest variance. Below it a direction is rounding, such as the one that a layer norm leaves empty.
_NO_VARIANCE = 1e-12
_NO_CORRELATION = 1e-6
_RANDOM_DIRECTIONS = 2  # Keeps these apart from the other draws of a seed.


@dataclass(frozen=True)
class Eraser:
    """`read` (dim, rank) measures a state along the erased directions, and `write` (rank, dim) takes that away."""

    mean: torch.Tensor
    read: torch.Tensor
    write: torch.Tensor

    def __call__(self, states: torch.Tensor) -> torch.Tensor:
        mean, read, write = (part.to(states.device, torch.float32) for part in (self.mean, self.read, self.write))
        return states - ((states - mean) @ read @ write).to(states.dtype)


@dataclass(frozen=True)
class Concept:
    """A label for each of some states, as a sparse matrix: row n has `values[n]` in the column `columns[n]`.

    Classes have a column each, with ones. Numbers share a single column.
    """

    columns: torch.Tensor
    values: torch.Tensor


class Moments:
    """The sums over states that erasers are made from. Their size does not grow with the number of states."""

    def __init__(self, dim: int, widths: Mapping[Hashable, int], device: torch.device) -> None:
        """`widths` has the number of columns of each concept."""

        def zeros(*shape: int) -> torch.Tensor:
            return torch.zeros(shape, dtype=torch.float64, device=device)

        self.count, self._sum, self._squares = 0, zeros(dim), zeros(dim, dim)
        self._products = {name: zeros(width, dim) for name, width in widths.items()}
        self._label_sums = {name: zeros(width, 2) for name, width in widths.items()}  # Of values, and of their squares.

    def add(self, states: torch.Tensor, concepts: Mapping[Hashable, Concept]) -> None:
        states = states.to(self._sum.device).double()
        self.count += len(states)
        self._sum += states.sum(0)
        self._squares.addmm_(states.T, states)
        for name, concept in concepts.items():
            columns, values = concept.columns.to(states.device), concept.values.to(states)[:, None]
            self._products[name].index_add_(0, columns, values * states)
            self._label_sums[name].index_add_(0, columns, torch.hstack([values, values**2]))

    @property
    def is_finite(self) -> bool:
        return bool(self._squares.isfinite().all())

    def whitened(self) -> "WhitenedSpace":
        mean = self._sum / self.count
        variances, axes = torch.linalg.eigh(self._squares / self.count - torch.outer(mean, mean))
        varies = variances > _NO_VARIANCE * max(variances[-1], mean.square().max())
        covariances = {name: self._covariance(name, mean).cpu() for name in self._products}
        return WhitenedSpace(mean.cpu(), axes[:, varies].cpu(), variances[varies].sqrt().cpu(), covariances)

    def _covariance(self, name: Hashable, mean: torch.Tensor) -> torch.Tensor:
        """Of the states with each standardised column, so that a rare class is erased as fully as a common one."""
        means, squares = (self._label_sums[name] / self.count).T
        variances = squares - means**2
        varies = variances > _NO_VARIANCE * squares
        covariance = self._products[name] / self.count - torch.outer(means, mean)
        return (covariance[varies] / variances[varies, None].sqrt()).T


@dataclass(frozen=True)
class WhitenedSpace:
    mean: torch.Tensor
    axes: torch.Tensor  # (dim, axis), those along which the states vary.
    spreads: torch.Tensor
    covariances: Mapping[Hashable, torch.Tensor]  # (dim, column), for each concept.

    def directions_of(self, concept: Hashable) -> torch.Tensor:
        """(axis, rank): all that a linear probe could read the concept from, the most telling first."""
        correlations = self.axes.T @ self.covariances[concept] / self.spreads[:, None]
        directions, strengths, _ = torch.linalg.svd(correlations, full_matrices=False)
        return directions[:, strengths > _NO_CORRELATION]

    def of_rank(self, rank: int, seed: int, directions: torch.Tensor | None = None) -> torch.Tensor:
        """`directions`, cut to `rank` or filled up with random ones. A control need not draw every label."""
        random = np.random.default_rng([seed, _RANDOM_DIRECTIONS]).normal(size=(len(self.spreads), rank))
        given = [] if directions is None else [directions]
        return torch.linalg.qr(torch.hstack([*given, torch.from_numpy(random)])[:, :rank]).Q

    def eraser(self, directions: torch.Tensor) -> Eraser:
        return Eraser(self.mean, self.axes / self.spreads @ directions, directions.T @ (self.axes * self.spreads).T)
