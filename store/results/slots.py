"""`Slot`: what one result of an analysis is about, such as its model, language and layer.

A result is a stored folder of tables, and a dimension is a column that tells results apart. With the name of its task
and of its part (such as "scores"), a slot is the result's key. The store shows one result for each key.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

from probestore.store.hashing import digest

MODEL_DIMENSIONS = ("model", "other_model")  # The dimensions whose values are names of models.


@dataclass(frozen=True)
class Slot:
    """What one result is about: a value for each dimension of its analysis.

    Each value becomes a column in the table of results. A dimension that the analysis lacks is left as "" or None.

    Parameters
    ----------
    corpus, model, language
        The names under which the store holds the vectors.
    pooling
        How subwords were pooled into one vector, such as ``"first"`` or ``"mean"``.
    layer
        The layer's number, where 0 is the embedding output.
    probe
        The kind of probe, for an analysis that trains one.
    seed
        The random seed, for a result of a single seed.
    own
        The values of any further dimensions that the analysis declares, by name.

    Examples
    --------
    >>> from probestore.analysis import Slot
    >>> slot = Slot(model="bert", language="eng", layer=4, own={"neighbours": 10})
    >>> slot.values
    {'model': 'bert', 'language': 'eng', 'layer': 4, 'neighbours': 10}
    >>> slot.at(layer=0).without("language").values
    {'model': 'bert', 'layer': 0, 'neighbours': 10}
    """

    corpus: str = ""
    model: str = ""
    language: str = ""
    pooling: str = ""
    layer: int | None = None
    probe: str = ""
    seed: int | None = None
    own: Mapping[str, str | int | float] = field(default_factory=dict)

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> "Slot":
        """Build a slot from one flat mapping, as `values` returns it.

        Parameters
        ----------
        values
            The value of each dimension, by name. Names that are not fields of `Slot` go into `own`.

        Examples
        --------
        >>> from probestore.analysis import Slot
        >>> slot = Slot.from_values({"model": "bert", "neighbours": 10})
        >>> slot.model, slot.own
        ('bert', {'neighbours': 10})
        """
        standard = {name: value for name, value in values.items() if name in _STANDARD_DIMENSIONS}
        further = {name: value for name, value in values.items() if name not in _STANDARD_DIMENSIONS}
        return cls(**standard, own=further)

    @property
    def values(self) -> dict[str, Any]:
        """The value of each dimension that is set, by name."""
        values = {name: getattr(self, name) for name in _STANDARD_DIMENSIONS}
        values.update(self.own)
        return {name: value for name, value in values.items() if value is not None and value != ""}

    @cached_property
    def digest(self) -> str:
        """A hash of `values`, with which the name of a result's folder starts."""
        return digest(self.values)

    def at(self, **values: Any) -> "Slot":
        """Return a copy of this slot with some dimensions added or changed.

        Parameters
        ----------
        **values
            The new value of each of those dimensions. None removes a dimension.

        Examples
        --------
        >>> from probestore.analysis import Slot
        >>> Slot(model="bert", layer=4).at(layer=0, seed=1).values
        {'model': 'bert', 'layer': 0, 'seed': 1}
        """
        return self.from_values(self.values | values)

    def without(self, *names: str) -> "Slot":
        """Return a copy of this slot with some dimensions removed.

        Parameters
        ----------
        *names
            The dimensions to remove. One that the slot lacks is ignored.

        Examples
        --------
        >>> from probestore.analysis import Slot
        >>> Slot(model="bert", layer=4).without("layer").values
        {'model': 'bert'}
        """
        return self.at(**dict.fromkeys(names, None))


_STANDARD_DIMENSIONS = [entry.name for entry in fields(Slot) if entry.name != "own"]
