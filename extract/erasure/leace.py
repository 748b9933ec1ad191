"""Fit least-squares concept erasers (LEACE, Belrose et al. 2023) to hidden states, a batch at a time.

An eraser changes the states as little as it can, so that no linear probe can read a *concept*, which is a label, from
them. `Moments` gathers the sums that this needs. They give a `WhitenedSpace`, in which the states have unit variance in
every direction. There, the directions that covary with the label are projected out.

The tests compare this module with the concept-erasure library. Here, unlike in that library, several concepts share
one covariance matrix, and an eraser can have any *rank*, which is the number of directions that it removes. A baseline
needs the same rank as the real labels' eraser. One baseline removes random directions, and the other those of a
*control task*, which gives each word type a random label.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import torch

# A variance below this fraction of the largest is only rounding, as in the one direction in which a layer norm's
# output cannot vary.
_MIN_RELATIVE_VARIANCE = 1e-12
_MIN_CORRELATION = 1e-6  # A direction that is less correlated with the label is not erased.
# Given to the generator with the seed, so that the random directions are independent of the seed's other draws.
_RANDOM_DIRECTIONS_STREAM = 2


@dataclass(frozen=True)
class Eraser:
    """The map `x - (x - mean) @ read @ write`, which removes some directions from hidden states.

    `read`, of the shape (dim, rank), measures a state along those directions. `write`, of the shape (rank, dim), turns
    the measurements back into the part of the state to subtract.
    """

    mean: torch.Tensor
    read: torch.Tensor
    write: torch.Tensor

    @property
    def rank(self) -> int:
        """The number of directions that it removes."""
        return len(self.write)

    def __call__(self, states: torch.Tensor) -> torch.Tensor:
        mean = self.mean.to(states.device, torch.float32)
        read = self.read.to(states.device, torch.float32)
        write = self.write.to(states.device, torch.float32)
        return states - ((states - mean) @ read @ write).to(states.dtype)


@dataclass(frozen=True)
class Concept:
    """The labels of some states, as a sparse matrix whose row n has `values[n]` in the column `columns[n]`.

    Classes are one-hot: each has its own column, and every value is 1. Numeric labels are the values of one column.
    """

    columns: torch.Tensor
    values: torch.Tensor


class Moments:
    """Running sums over hidden states and their labels. Their size does not grow with the number of states."""

    def __init__(self, dim: int, column_counts: Mapping[Hashable, int], device: torch.device) -> None:
        """`column_counts` has the number of columns of each concept, by its name."""

        def zeros(*shape: int) -> torch.Tensor:
            return torch.zeros(shape, dtype=torch.float64, device=device)

        self._count = 0
        self._state_sum = zeros(dim)
        self._outer_product_sum = zeros(dim, dim)
        # For each column of each concept: the sum of value times state, and those of the values and of their squares.
        self._label_state_sums = {name: zeros(count, dim) for name, count in column_counts.items()}
        self._label_sums = {name: zeros(count, 2) for name, count in column_counts.items()}

    def add(self, states: torch.Tensor, concepts: Mapping[Hashable, Concept]) -> None:
        """Add states, of the shape (row, dim), and each concept's labels for those rows."""
        states = states.to(self._state_sum.device).double()
        self._count += len(states)
        self._state_sum += states.sum(0)
        self._outer_product_sum.addmm_(states.T, states)
        for name, concept in concepts.items():
            columns = concept.columns.to(states.device)
            values = concept.values.to(states)[:, None]
            self._label_state_sums[name].index_add_(0, columns, values * states)
            self._label_sums[name].index_add_(0, columns, torch.hstack([values, values**2]))

    @property
    def is_finite(self) -> bool:
        """Whether no state has held inf or NaN."""
        return bool(self._outer_product_sum.isfinite().all())

    def whiten(self) -> "WhitenedSpace":
        """Return the principal axes of the states so far, with each concept's covariance. The result is on the CPU."""
        mean = self._state_sum / self._count
        covariance = self._outer_product_sum / self._count - torch.outer(mean, mean)
        variances, axes = torch.linalg.eigh(covariance)  # In ascending order.
        varies = variances > _MIN_RELATIVE_VARIANCE * max(variances[-1], mean.square().max())
        covariances = {name: self._covariance_with(name, mean).cpu() for name in self._label_state_sums}
        return WhitenedSpace(mean.cpu(), axes[:, varies].cpu(), variances[varies].sqrt().cpu(), covariances)

    def _covariance_with(self, concept: Hashable, state_mean: torch.Tensor) -> torch.Tensor:
        """Return the covariance (dim, column) of the states with each of a concept's columns that is not constant.

        The columns are standardised, so that a rare class is erased as fully as a common one.
        """
        means, mean_squares = (self._label_sums[concept] / self._count).T
        variances = mean_squares - means**2
        varies = variances > _MIN_RELATIVE_VARIANCE * mean_squares
        covariance = self._label_state_sums[concept] / self._count - torch.outer(means, state_mean)
        return (covariance[varies] / variances[varies, None].sqrt()).T


@dataclass(frozen=True)
class WhitenedSpace:
    """Coordinates in which the hidden states have zero mean and unit variance.

    A set of directions in it is a matrix of the shape (axis, rank), with orthonormal columns.
    """

    mean: torch.Tensor  # (dim,)
    axes: torch.Tensor  # (dim, axis): the principal axes along which the states vary at all.
    standard_deviations: torch.Tensor  # (axis,): the standard deviation along each.
    covariances: Mapping[Hashable, torch.Tensor]  # (dim, column) for each concept, before whitening.

    def directions_of(self, concept: Hashable) -> torch.Tensor:
        """Return all the directions that a linear probe could read a concept from, the most correlated first."""
        correlations = self.axes.T @ self.covariances[concept] / self.standard_deviations[:, None]
        directions, strengths, _ = torch.linalg.svd(correlations, full_matrices=False)
        return directions[:, strengths > _MIN_CORRELATION]

    def directions_of_rank(self, rank: int, seed: int, first: torch.Tensor | None = None) -> torch.Tensor:
        """Return exactly `rank` directions: those of `first`, up to that number, and then random ones.

        A control task's random labels may miss a class, and so give fewer directions than the real labels do.
        """
        generator = np.random.default_rng([seed, _RANDOM_DIRECTIONS_STREAM])
        directions = torch.from_numpy(generator.normal(size=(len(self.standard_deviations), rank)))
        if first is not None:
            directions = torch.hstack([first, directions])
        return torch.linalg.qr(directions[:, :rank]).Q  # QR makes them orthonormal.

    def make_eraser(self, directions: torch.Tensor) -> Eraser:
        """Return the eraser that whitens a state, projects these directions out, and undoes the whitening."""
        read = self.axes / self.standard_deviations @ directions
        write = directions.T @ (self.axes * self.standard_deviations).T
        return Eraser(self.mean, read, write)
