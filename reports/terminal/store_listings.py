"""Print what a store holds, and which languages models were trained on.

The *store* is the folder of hidden states and results. A *group* of vectors is one model's hidden states on one split,
under one pooling.
"""

import pandas as pd

from probestore.common.errors import ProbestoreError, join_names, suppress_unless_unreadable
from probestore.common.messages import say, size_in_words
from probestore.core.settings.setting_groups import STORE_MODELS
from probestore.reports import formats, tables
from probestore.reports.labels import format_ranges, label_for
from probestore.reports.terminal.printing import (
    ALL_FLAG_NOTE,
    MAX_LINES,
    count_if_several,
    format_table,
    join_distinct,
    print_listing,
    write,
)
from probestore.store.query import Reader

_MAX_FURTHER_ROWS = 8  # Of what is pruned, and of what is set aside.
_MAX_FAMILIES = 20
_MAX_NAMES = 4


def show_coverage(coverage_tables: dict[str, pd.DataFrame], form: str, everything: bool) -> None:
    """Print the tables from `api.coverage`: counts of the models' training languages, and then the languages.

    If that is long, only the counts by family are printed, unless the user asked for `everything`.
    """
    languages = coverage_tables["languages"]
    caption = "The languages that the models were trained on."
    if form != "table":
        write(format_table(languages, form, tables.seen_and_unseen_table(languages), caption))
        return
    counts = [
        tables.coverage_counts_table(coverage_tables["scores"], level) for level in ("family", "branch", "region")
    ]
    text = "\n".join(formats.to_text(table) for table in [*counts, tables.seen_and_unseen_table(languages)])
    if everything or text.count("\n") <= MAX_LINES:
        write(text)
        return
    by_family = counts[0]  # The largest family comes first, and the total last.
    smaller_families = by_family.index[_MAX_FAMILIES:-1]
    print("Training languages, by family")
    write(formats.to_text(by_family.drop(smaller_families)))
    smaller = f"{len(smaller_families)} smaller families, " if len(smaller_families) else ""
    print(f"Left out: {smaller}branches, regions and the list of languages. {ALL_FLAG_NOTE}")


def show_store(catalog: pd.DataFrame, store: Reader, form: str, everything: bool) -> None:
    """Print the stored hidden states from `api.info`, and then what that catalog leaves out."""
    by_group = _lay_out_catalog(catalog)
    if form != "table":
        write(format_table(catalog, form, by_group.rename(columns=label_for), "The stored vectors."))
    elif len(catalog):
        print_listing(by_group, None if everything else _sum_up_catalog(catalog), ALL_FLAG_NOTE)
    say(f"{len(catalog)} groups of vectors, {size_in_words(catalog['bytes'].sum())} in all.")
    _show_model_outputs(store)
    _show_pruned_and_set_aside(store, form, everything)


def _lay_out_catalog(catalog: pd.DataFrame) -> pd.DataFrame:
    """Merge the rows that differ only in their split."""
    keys = ["model", "corpus", "language", "unit", "pooling", "layers", "precision"]
    catalog = catalog.assign(layers=catalog["layers"].map(format_ranges))
    table = catalog.groupby(keys).agg(splits=("split", join_distinct), rows=("rows", "sum"), size=("bytes", "sum"))
    return table.assign(size=table["size"].map(size_in_words)).reset_index()


def _sum_up_catalog(catalog: pd.DataFrame) -> pd.DataFrame:
    """Merge the rows of each model and corpus."""
    table = catalog.groupby(["model", "corpus"]).agg(
        languages=("language", count_if_several), units=("unit", join_distinct), size=("bytes", "sum")
    )
    return table.assign(size=table["size"].map(size_in_words)).reset_index()


def show_sizes(rows: pd.DataFrame, most: int | None = None) -> None:
    """Print rows that have a column `bytes`, such as what `remove` or `prune` deletes, with readable sizes.

    Rows after the first `most` are only counted.
    """
    shown = rows.iloc[:most]
    if len(shown):
        table = shown.assign(bytes=shown["bytes"].map(size_in_words)).rename(columns={"bytes": "size"})
        write(formats.to_text(table.rename(columns=label_for)))
    if len(shown) < len(rows):
        print(f"Left out: {len(rows) - len(shown)} of {len(rows)} rows. {ALL_FLAG_NOTE}")


def _show_pruned_and_set_aside(store: Reader, form: str, everything: bool) -> None:
    """Print what the catalog leaves out: hidden states that were pruned, and work that is set aside.

    Pruned hidden states were deleted to free the disk. Work is set aside when it is no longer current, as when its
    model's name now stands for other weights. It is then hidden until `prune` deletes it. Only the format "table" lists
    these after the catalog. The other formats get just a note.
    """
    pruned = store.pruned()
    set_aside = store.set_aside()
    most = None if everything else _MAX_FURTHER_ROWS
    if len(pruned):
        say(f"{len(pruned)} groups of vectors are pruned, and their results are kept.")
        if form == "table":
            print("\nPruned, with the study file in the store's folder `settings` that makes them again:")
            pruned = pruned.assign(layers=pruned["layers"].map(format_ranges))
            by_model = pruned.groupby(["model", "corpus", "layers", "settings"])
            merged = by_model.agg(languages=("language", join_distinct), bytes=("bytes", "sum"))
            show_sizes(merged.reset_index(), most)
    if len(set_aside):
        if form == "table":
            print("\nSet aside:")
            show_sizes(set_aside, most)
        say(
            f"{size_in_words(set_aside['bytes'].sum())} is set aside. Unless it was wrong, repeating the command "
            "that made it brings it back, as does `probestore restore` with the hash of a version. `probestore prune` "
            "deletes all of it."
        )


def _show_model_outputs(store: Reader) -> None:
    """Name the scores that need no vectors, such as likelihood's, which the catalog would leave out."""
    for task in store.tasks():
        if store.declaration(task).command not in STORE_MODELS:
            continue
        with suppress_unless_unreadable():  # None of its results is current.
            rows = store.results(task)
            models = join_names(rows["model"], _MAX_NAMES)
            say(f"It also holds {task}, for {models} on {join_names(rows['corpus'])}.")


def show_damage(damage: pd.DataFrame, check_only: bool) -> None:
    """Print the damaged files that `api.verify` found, and raise with the commands to repeat if there are any."""
    if not len(damage):
        say("Every file is whole.")
        return
    for row in damage.itertuples():
        print(f"{row.path}: {row.problem}")
    if set(damage["cure"]) == {"copy"}:
        raise ProbestoreError(
            f"{len(damage)} of the store's files failed. Its owner can repeat the upload, which sends any lost pack "
            "again, or else upload to a new address."
        )
    # `cure` names the command that writes a damaged file again.
    commands = " and ".join(f"`probestore {command}`" for command in damage["cure"].unique())
    repeat = "Run `probestore verify` without --check-only, then repeat" if check_only else "Repeat"
    raise ProbestoreError(f"{len(damage)} of the store's files failed. {repeat} {commands} to write them again.")
