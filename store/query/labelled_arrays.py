"""Vectors as xarray gives them to users."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    import xarray as xr


def labelled_array(
    values: Any, unit: str, layers: Sequence[int], table: pd.DataFrame, about: dict[str, str]
) -> "xr.DataArray":
    """Return `values` (layer, row, dim), with the columns of `table` as coordinates."""
    import xarray as xr

    coordinates = {name: (unit, table[name].to_numpy()) for name in table if name != unit}
    return xr.DataArray(
        values,
        dims=("layer", unit, "dim"),
        coords={"layer": list(layers), unit: table.index.to_numpy(), **coordinates},
        name="vectors",
        attrs=about,
    )
