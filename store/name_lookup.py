"""How the store interprets the names and conditions that users give to queries.

The store (the folder of vectors and results) knows only the exact names that it holds. `Lookup` is the hook through
which the rest of the package teaches it other spellings, such as "isiXhosa" for "xho", without the store importing
them.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from probestore.common.errors import UnknownNameError
from probestore.common.spellings import as_list, match_keyword_names, parse_layers
from probestore.declarations.declaration import Declaration

Where = Mapping[str, Any]  # A query's conditions: one value or several by column, such as {"language": "eng"}.


class Lookup:
    """Tells the store what it does not know itself: how names may be spelt, and which analyses are installed.

    This base class accepts exact names only. `api/store.py` has the subclass that users get. Each `repository` is the
    `Repository` (the object that reads the store) that asks.
    """

    def resolve(self, repository: Any, kind: str, name: Any, present: Sequence[Any]) -> Any:
        """Return the one of the names `present` that `name` means, or raise `UnknownNameError`.

        `kind` says what is named, such as "model" or "language".
        """
        if name not in present:
            raise UnknownNameError.with_choices(kind, name, present)
        return name

    def members(self, repository: Any, name: str) -> list[str]:
        """List the models that `name` covers if it names several, as a series of checkpoints does. Else list none."""
        return []

    def is_one_model(self, repository: Any, text: str) -> bool:
        """Return whether a text that holds a comma is another way to name a model, such as its folder."""
        return False

    def models_to_delete(self, repository: Any, name: str, stored: Collection[str]) -> list[str]:
        """List those of the `stored` models that a command may delete when it is given `name`."""
        return [name] if name in stored else []

    def installed(self) -> Mapping[str, Declaration]:
        """Return each installed analysis's declaration (its description of itself), by task."""
        return {}


def has_condition(where: Where, column: str) -> bool:
    """Return whether a query has a condition on a column, whose name it may give in the singular or the plural."""
    return bool(as_list(match_keyword_names(where, [column]).get(column)))


def accepted_values(column: str, condition: Any) -> list[Any]:
    """List the values that a condition on `column` accepts. An empty list means that it accepts all."""
    if column == "layer":
        return parse_layers(condition) or []
    return as_list(condition)
