"""What a view is given to show."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import singledispatch

import pandas as pd

from probestore.common.errors import UnknownNameError
from probestore.declarations.declaration import Declaration
from probestore.declarations.views import View
from probestore.reports.charts.style import Colours
from probestore.reports.content import Block, Options, parts
from probestore.reports.labels import headline_metrics, words
from probestore.store.query import Reader
from probestore.store.repository import Repository


@dataclass(frozen=True)
class Shown:
    """One analysis's results."""

    declaration: Declaration
    results: pd.DataFrame
    best: pd.DataFrame  # Each pooling at its own best layer, for the figures that have a menu of poolings.
    leading: pd.DataFrame  # Of those, what `results --best` shows.
    table: Callable[..., pd.DataFrame | None]  # As `Store.table` for this task, but None if there is no such table.
    colours: Colours = None
    text: bool = True  # Whether corpus text may be shown.
    store: Reader | None = None
    repository: Repository | None = None

    def metrics(self, wanted: Sequence[str] = ()) -> list[str]:
        """Those of `wanted` that there are to show; by default, the headline ones."""
        if not wanted:
            return headline_metrics(self.results, self.declaration)
        return self.declaration.shown(wanted, set(self.results["metric"].unique()))

    @property
    def own_metrics(self) -> list[str]:
        """The headline ones, but for baselines."""
        return [name for name in self.metrics() if not self.declaration.is_baseline(name)]

    def require(self, *columns: str) -> None:
        """Charts are drawn later, so a view asks here for what they will need."""
        if lacking := [name for name in columns if name not in self.results]:
            raise UnknownNameError.among("column", lacking[0], self.results)

    def words(self, name: str) -> str:
        return words(name, self.declaration)

    def parts(
        self, rows: pd.DataFrame, *further: str, keeping: Sequence[str] = ()
    ) -> Iterator[tuple[Options, pd.DataFrame]]:
        """Divide rows by the analysis's variants, apart from those in `keeping`, and by `further` columns."""
        variants = [name for name in self.declaration.variants if name not in keeping]
        return parts(rows, *variants, *further, declaration=self.declaration)

    def caption(self, template: str) -> str:
        """With the value of the column `name` for each `{name}`."""
        return re.sub(r"\{(\w+)\}", lambda match: str(self.best.iloc[0].get(match[1], match[0])), template)


def present_in(rows: pd.DataFrame, metrics: Sequence[str]) -> list[str]:
    return [metric for metric in metrics if (rows["metric"] == metric).any()]


@singledispatch
def draw(view: View, shown: Shown) -> Iterator[Block]:
    """A view's blocks. Those that have no panel are left out of the page."""
    raise NotImplementedError(type(view).__name__)
