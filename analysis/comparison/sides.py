"""`ModelResults` as the pooling analysis builds them: one for each pooling of a model."""

from collections.abc import Sequence
from dataclasses import dataclass

from probestore.analysis.comparison.model_results import ModelResults, ResultReader
from probestore.declarations.declaration import Declaration
from probestore.store.query import Candidates

Side = ModelResults


@dataclass(frozen=True)
class Entrant:
    """One pooling's results, layer by layer."""

    cells: Candidates
    declaration: Declaration

    @property
    def model(self) -> str:
        return self.cells[0].slot.model

    @property
    def usual(self) -> ResultReader:
        """The result that `results --best` shows."""
        return ModelResults(self.model, [self.cells], self.declaration).best_by_rule[0]


@dataclass(frozen=True)
class Team:
    """Results under a name."""

    name: str
    entrants: Sequence[Entrant]

    def side(self, metric: str, by: str = "") -> ModelResults | None:
        """Choose a result, as `ModelResults.select` does."""
        candidate_sets = [entrant.cells for entrant in self.entrants]
        return ModelResults(self.name, candidate_sets, self.entrants[0].declaration).select(metric, by=by)
