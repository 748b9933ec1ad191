"""Finding groups and cells by name. The stages share this; users get `Store`."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from probestore.errors import DamageError, UnknownNameError, listing
from probestore.messages import warn
from probestore.store import root
from probestore.store.cells import StoredCell, is_current, stored, tasks
from probestore.store.groups import Group, published

# (kind, name, names present) -> the name present that was meant.
Resolver = Callable[[str, Any, Sequence[Any]], Any]


class Index:
    def __init__(self, path: str | Path, resolve: Resolver) -> None:
        root.require(Path(path).expanduser())
        self.path = Path(path).expanduser().resolve()
        self.resolve = resolve

    def groups(self, **where: Any) -> list[Group]:
        return self.narrow(published(self.path), vars, **where)

    def cells(self, task: str, part: str) -> list[StoredCell]:
        """The cells that still match the stored vectors and labels."""
        entries = stored(self.path, task, part)
        fingerprints = self.fingerprints() if entries else set()
        current = [entry for entry in entries if is_current(self.path, entry.cell, fingerprints)]
        if part == "scores" and 0 < len(current) < len(entries):
            warn(f"Some {task} results are left out because their inputs changed. Run `probestore analyse` again.")
        return current

    def fingerprints(self) -> set[str]:
        found = self.groups()
        fingerprints = {group.fingerprint for group in found}
        for items in {group.items for group in found}:
            with suppress(DamageError):
                fingerprints.update(items.about(self.path)["fingerprints"].values())
        return fingerprints

    def narrow(self, found: list[Any], fields: Callable[[Any], dict[str, Any]], **where: Any) -> list[Any]:
        """Keep what has the given names. A name is looked up corpus by corpus, as each has its own codes."""
        for kind, wanted in where.items():
            if wanted is None or (isinstance(wanted, list | tuple) and not wanted):
                continue
            present: dict[Any, dict[Any, None]] = {}
            for entry in map(fields, found):
                present.setdefault(entry.get("corpus"), {})[entry.get(kind)] = None
            meant = set()
            for name in as_list(wanted):
                matches = set()
                for corpus, names in present.items():
                    with suppress(UnknownNameError):
                        matches.add((corpus, self.resolve(kind, name, [n for n in names if n not in (None, "")])))
                if not matches:
                    raise UnknownNameError.among(
                        kind, name, (n for names in present.values() for n in names if n != "")
                    )
                meant |= matches
            found = [entry for entry in found if (fields(entry).get("corpus"), fields(entry).get(kind)) in meant]
        return found

    def filter(self, rows: pd.DataFrame, where: dict[str, Any]) -> pd.DataFrame:
        for name, wanted in where.items():
            if wanted is None or (isinstance(wanted, list | tuple) and not wanted):
                continue
            columns = list(dict.fromkeys([self.resolve("column", name, list(rows)), *({"corpus"} & set(rows))]))
            distinct = rows[columns].drop_duplicates().dropna().to_dict("records")
            kept = pd.DataFrame(self.narrow(distinct, dict, **{name: wanted}), columns=columns)
            rows = rows.merge(kept.astype(rows[columns].dtypes), on=columns)
        return rows

    def resolve_task(self, task: str) -> str:
        try:
            return self.resolve("task", task, [*tasks(self.path), "audit"])
        except UnknownNameError:
            raise UnknownNameError(
                f"There are no results for the task '{task}' (stored: {listing(tasks(self.path)) or 'none'}). "
                "Check the name, or run `probestore analyse` for it."
            ) from None


def as_list(value: Any) -> list[Any]:
    return list(value) if pd.api.types.is_list_like(value) else [value]
