"""Wrap hidden states in the labelled xarray that users get, whether they come from a store or straight from a model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    import xarray as xr


def labelled_array(
    values: Any, unit: str, layers: Sequence[int], table: pd.DataFrame, about: dict[str, str]
) -> "xr.DataArray":
    """Return hidden states with their layers, text and labels as coordinates.

    Parameters
    ----------
    values
        A NumPy or Dask array of shape (layer, row, dim).
    unit
        "word", "sentence" or "language", which becomes the name of the dimension of rows.
    layers
        The number of each layer in `values`.
    table
        One row for each row of `values`. Its index and its columns become coordinates.
    about
        The array's attributes, such as its model and language.
    """
    import xarray as xr

    coordinates: dict[str, Any] = {"layer": list(layers), unit: table.index.to_numpy()}
    for column in table:
        if column != unit:
            coordinates[column] = (unit, table[column].to_numpy())
    return xr.DataArray(values, dims=("layer", unit, "dim"), coords=coordinates, name="vectors", attrs=about)
