"""Print what each command returns. `cli.py` calls these functions.

Tables go to standard output, and notes and warnings to standard error. Throughout, `form` is the value of `--format`:
"table", "latex", "csv" or "json".

The *store* is the folder of hidden states and results. A *group* of vectors is one model's hidden states on one split,
under one pooling. A *declaration* is an analysis's description of itself as data, and its `finding` says how to lay out
a grid of its best scores.
"""

import sys
import textwrap
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import pandas as pd

from probestore.common.errors import ProbestoreError, join_names
from probestore.common.messages import say, size_in_words, warn
from probestore.core.resources.display_names import use_display_names
from probestore.core.settings.setting_groups import STORE_MODELS
from probestore.declarations.declaration import Declaration
from probestore.reports import figure_facts, formats, tables
from probestore.reports.formats.plain_text import MAX_LINE_WIDTH
from probestore.reports.labels import declaration_of, display_name_of, format_ranges, label_for
from probestore.reports.probe_scores import with_probe_scores
from probestore.reports.warning_groups import (
    LocatedWarning,
    group_warnings,
    list_comparison_warnings,
    list_result_warnings,
)
from probestore.store.query import Reader

_MAX_WARNINGS = 12
_MAX_CATEGORIES = 15
_MAX_MODELS_TO_TEST = 4  # With more, the user chooses the pairs with `compare`.


def _print_table(
    rows: pd.DataFrame, form: str, lay_out: Callable[[pd.DataFrame], pd.DataFrame], caption: str = ""
) -> None:
    """Print rows as they are in CSV or JSON, or else as the table that `lay_out` makes. Only LaTeX has the caption."""
    if form == "csv":
        text = formats.to_csv(rows)
    elif form == "json":
        text = formats.to_json(rows)
    elif form == "latex":
        text = formats.to_latex(lay_out(rows), caption)
    else:
        text = formats.to_text(lay_out(rows))
    sys.stdout.write(text)
    sys.stdout.flush()


def show_results(*by_task: pd.DataFrame, store: Reader, form: str = "table", best: bool = False) -> None:
    """Print each task's results, and then the warnings of all of them.

    `store` gives the names to show for models, and the declaration of an analysis that is not installed. `best` says
    whether the rows are those of the best layers.
    """
    all_warnings = []
    with use_display_names(store.path):
        for results in by_task:
            declaration = store.declaration(results["task"].iloc[0])
            if form == "table":
                _print_heading(results, declaration, best)
                # An analysis that is about a probing task, such as erasure, also shows that task's probe scores.
                results, declaration = with_probe_scores(store, results, declaration)
            _print_scores(results, declaration, form, best)
            warnings = list_result_warnings(results, declaration)
            if len(by_task) > 1:
                warnings = [replace(warning, place=f"{warning.place} ({declaration.name})") for warning in warnings]
            all_warnings += warnings
        _note_sample_corpus(by_task)
        _print_warnings(all_warnings)


def show_unstored(results: pd.DataFrame, form: str) -> None:
    """Print results that are in no store, such as the tokenizer statistics of `audit`, and their warnings."""
    declaration = declaration_of(results)
    if form == "table":
        _print_heading(results, declaration, best=False)
    _print_scores(results, declaration, form, best=False)
    _note_sample_corpus([results])
    _print_warnings(list_result_warnings(results, declaration))


def _print_heading(results: pd.DataFrame, declaration: Declaration, best: bool) -> None:
    """Print the task's title, its split and, if all rows have the same one, their pooling and pivot."""
    heading = figure_facts.describe_task(results, declaration)
    if best and declaration.finding and declaration.finding.heading:
        heading += f", {declaration.finding.heading}"
    print(textwrap.fill(heading + figure_facts.describe_scope(results), MAX_LINE_WIDTH))
    pooling = figure_facts.find_only_pooling(results)
    if pooling:
        print(textwrap.fill(f"Pooling: {pooling}", MAX_LINE_WIDTH))
    if "pivot" in results and results["pivot"].nunique() == 1 and results["pivot"].iloc[0]:
        print(f"Pivot: {display_name_of('language', results['pivot'].iloc[0])}")


def _print_scores(results: pd.DataFrame, declaration: Declaration, form: str, best: bool) -> None:
    """Print a summary table or, for best scores in LaTeX or where the analysis asks for it, its grid of findings."""
    finding = declaration.finding
    is_grid = best and finding and finding.ranks_models and (finding.heading or form == "latex")
    lay_out = partial(tables.grid_table if is_grid else tables.summary_table, declaration=declaration)
    parts = [results]
    if form in ("table", "latex") and "model" in results:
        # Rows about a corpus alone have other metrics than rows about a model, so they get their own table.
        parts = [part for _, part in results.groupby(results["model"] == "")]
    for part in parts:
        caption = f"{figure_facts.describe_rows(part, declaration)}{figure_facts.describe_scope(part)}."
        _print_table(part, form, lay_out, caption)


def _note_sample_corpus(by_task: Iterable[pd.DataFrame]) -> None:
    """Say so if any of the results are on the built-in corpus "sample", which is only for trying the tool."""
    if any("corpus" in results and (results["corpus"] == "sample").any() for results in by_task):
        say("The sample is model-written and model-labelled: these scores are for trying the tool only.")


def _print_warnings(warnings: list[LocatedWarning]) -> None:
    """Print each set of similar warnings once, with where it applies. Sets past the limit are only counted."""
    groups = group_warnings(warnings)
    for group in groups[:_MAX_WARNINGS]:
        warn(str(group))
    if len(groups) > _MAX_WARNINGS:
        say(f"{len(groups) - _MAX_WARNINGS} more warnings are in the `warning` column of --format csv.")


def show_comparison(rows: pd.DataFrame, store: Reader, form: str) -> None:
    """Print the paired tests from `api.compare`, and their warnings."""
    declaration = store.declaration(rows["task"].iloc[0])
    caption = f"Paired tests. {figure_facts.describe_task(rows, declaration)}{figure_facts.describe_scope(rows)}."
    with use_display_names(store.path):
        _print_table(rows, form, partial(tables.comparison_table, declaration=declaration), caption)
        _print_warnings(list_comparison_warnings(rows, declaration))


def show_with_tests(rows: pd.DataFrame, store: Reader, compare: Callable[..., pd.DataFrame]) -> None:
    """Print the scores from `api.likelihood`, and test a few models against the first. `compare` is `api.compare`."""
    show_results(*(task_rows for _, task_rows in rows.groupby("task", sort=False)), store=store)
    if "category" in rows:
        _print_categories(rows[rows["metric"] == "category_accuracy"], store)
    # Causal and masked models are never tested against each other here.
    for (task, corpus, split, _), rivals in rows.groupby(["task", "corpus", "split", "scoring"], sort=False):
        first, *others = rivals["model"].unique()
        if not 0 < len(others) < _MAX_MODELS_TO_TEST:
            continue
        where = {"corpus": corpus, "split": split, "language": list(rivals["language"].unique())}
        tests = compare(task, [first, *others], **where)
        print(f"\nPaired tests on {corpus} {split}")
        show_comparison(tests.assign(warning=""), store, "table")  # The scores' warnings stand above.


def _print_categories(rows: pd.DataFrame, store: Reader) -> None:
    """Print the accuracy on minimal pairs by their first column of categories, if those are few."""
    first_column = rows[rows["column"] == rows["column"].iloc[0]]
    if 1 < first_column["category"].nunique() <= _MAX_CATEGORIES:
        print(f"\nBy {first_column['column'].iloc[0]}")
        with use_display_names(store.path):
            _print_scores(first_column.assign(warning=""), store.declaration(rows["task"].iloc[0]), "table", best=False)
    say("Every category is in `probestore results --task minimal-pairs --where metric=category_accuracy`.")


def show_steering(rows: pd.DataFrame, store: Reader) -> None:
    """Print the scores from `api.steer`, and what they do not show."""
    show_results(rows, store=store, best=True)
    note = "The layer and strength were chosen on dev. None of this measures meaning: read the samples in the report."
    print(textwrap.fill(note, MAX_LINE_WIDTH))


def show_coverage(coverage_tables: dict[str, pd.DataFrame], form: str) -> None:
    """Print the tables from `api.coverage`: counts of the models' training languages, and then the languages."""
    if form == "table":
        for level in ("family", "branch", "region"):
            print(formats.to_text(tables.coverage_counts_table(coverage_tables["scores"], level)))
    caption = "The languages that the models were trained on."
    _print_table(coverage_tables["languages"], form, tables.seen_and_unseen_table, caption)


def _join_distinct(values: pd.Series) -> str:
    return " ".join(dict.fromkeys(values))


def _label_columns(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.rename(columns=label_for)


def show_catalog(catalog: pd.DataFrame, form: str) -> None:
    """Print the list of stored hidden states from `api.info`, and their total size."""
    if len(catalog) or form != "table":
        _print_table(catalog, form, _lay_out_catalog, "The stored vectors.")
    say(f"{len(catalog)} groups of vectors, {size_in_words(catalog['bytes'].sum())} in all.")


def _lay_out_catalog(catalog: pd.DataFrame) -> pd.DataFrame:
    """Merge the rows that differ only in their split."""
    keys = ["model", "corpus", "language", "unit", "pooling", "layers", "precision"]
    catalog = catalog.assign(layers=catalog["layers"].map(format_ranges))
    table = catalog.groupby(keys).agg(splits=("split", _join_distinct), rows=("rows", "sum"), size=("bytes", "sum"))
    return _label_columns(table.assign(size=table["size"].map(size_in_words)).reset_index())


def show_sizes(rows: pd.DataFrame) -> None:
    """Print rows that have a column `bytes`, such as what `remove` or `prune` deletes, with readable sizes."""
    if len(rows):
        table = rows.assign(bytes=rows["bytes"].map(size_in_words)).rename(columns={"bytes": "size"})
        _print_table(table, "table", _label_columns)


def show_pruned_and_set_aside(store: Reader, form: str) -> None:
    """Print what the catalog leaves out: hidden states that were pruned, and work that is set aside.

    Pruned hidden states were deleted to free the disk. Work is set aside when it is no longer current, as when its
    model's name now stands for other weights. It is then hidden until `prune` deletes it. Only the format "table" lists
    these after the catalog. The other formats get just a note.
    """
    pruned = store.pruned()
    set_aside = store.set_aside()
    if len(pruned):
        say(f"{len(pruned)} groups of vectors are pruned, and their results are kept.")
        if form == "table":
            print("\nPruned, with the study file in the store's folder `settings` that makes them again:")
            pruned = pruned.assign(layers=pruned["layers"].map(format_ranges))
            by_model = pruned.groupby(["model", "corpus", "layers", "settings"])
            show_sizes(by_model.agg(languages=("language", _join_distinct), bytes=("bytes", "sum")).reset_index())
    if len(set_aside):
        if form == "table":
            print("\nSet aside:")
            show_sizes(set_aside)
        say(
            f"{size_in_words(set_aside['bytes'].sum())} is set aside. Unless it was wrong, repeating the command "
            "that made it brings it back, as does `probestore restore` with the hash of a version. `probestore prune` "
            "deletes all of it."
        )


def show_model_outputs(store: Reader) -> None:
    """Name the scores that need no vectors, such as likelihood's, which the catalog would leave out."""
    for task in store.tasks():
        if store.declaration(task).command not in STORE_MODELS:
            continue
        with suppress(ProbestoreError):  # None of its results is current.
            rows = store.results(task)
            say(f"It also holds {task}, for {join_names(rows['model'])} on {join_names(rows['corpus'])}.")


def show_plan(plan: pd.DataFrame) -> None:
    """Print a dry run's plan: what would be extracted, and the disk and memory that it needs."""
    if "passes" in plan:
        _show_scoring_plan(plan)
        return
    _print_table(plan, "table", _lay_out_plan)
    if "part" in plan:  # The run is done in parts, and deletes each part's hidden states once that part is done.
        part_sizes = plan.groupby("part")["bytes"].sum()
        peak = size_in_words(max(part_sizes, default=0))
        total = plan.drop_duplicates(["model", "corpus", "language", "split", "unit", "poolings"])["bytes"].sum()
        print(f"Peak disk needed: {peak}, for the largest of {len(part_sizes)} parts")
        print(f"Keeping every vector would take {size_in_words(total)}")
    else:
        print(f"Disk needed: {size_in_words(plan['bytes'].sum())}")
    _print_unknown_sizes(plan)
    _print_memory_needs(plan)


def _show_scoring_plan(plan: pd.DataFrame) -> None:
    """Print the plan of `likelihood`: the passes through each model that remain."""
    counts = {name: plan[name].map("{:,}".format) for name in ("rows", "passes", "tokens")}
    _print_table(plan.drop(columns="task").assign(**counts), "table", _label_columns)
    print(f"Left to run: {plan['passes'].sum():,} passes, of {plan['tokens'].sum():,} tokens in all")


def _lay_out_plan(plan: pd.DataFrame) -> pd.DataFrame:
    """Merge the rows that differ only in their split."""
    keys = ["model", "corpus", "language", "unit", "poolings", "layers", "state"]
    if "part" in plan:
        keys.insert(0, "part")
    merged = plan.groupby(keys, sort=False, dropna=False).agg(
        splits=("split", _join_distinct), rows=("rows", _sum_if_known), disk=("bytes", _sum_if_known)
    )
    table = merged.reset_index()
    table["disk"] = [_format_size_if_known(size) for size in table["disk"]]
    return _label_columns(table)


def _sum_if_known(values: pd.Series) -> object:
    """Sum the values. If all are missing, so is the sum."""
    return values.sum(min_count=1)


def _format_size_if_known(size: float) -> str:
    return "unknown" if pd.isna(size) else size_in_words(size)


def _print_unknown_sizes(plan: pd.DataFrame) -> None:
    """Name the models and corpora whose sizes are missing from a plan's total."""
    unknown = plan[plan["bytes"].isna()]
    is_due_to_corpus = unknown["state"] == "corpus not looked up"
    corpora = unknown["corpus"] + " " + unknown["language"]
    names = [*unknown["model"][~is_due_to_corpus], *corpora[is_due_to_corpus]]
    if names:
        print(f"That leaves out sizes that could not be looked up: {join_names(names)}")


def _print_memory_needs(plan: pd.DataFrame) -> None:
    """Print a line for each model of a plan whose memory could be estimated."""
    for row in plan.dropna(subset="device").drop_duplicates("model").itertuples():
        on_device = size_in_words(row.device_bytes)
        on_host = size_in_words(row.host_bytes)
        line = f"Memory for {row.model}: about {on_device} on the device ({row.device}), and {on_host} on the host"
        if not row.device.startswith("cuda"):  # Other devices use the host's memory.
            line += " in all"
        if row.temporary_bytes:
            line += f"; {size_in_words(row.temporary_bytes)} of temporary disk"
        print(line)


def show_damage(damage: pd.DataFrame, check_only: bool) -> None:
    """Print the damaged files that `api.verify` found, and raise with the commands to repeat if there are any."""
    if not len(damage):
        say("Every file is whole.")
        return
    for row in damage.itertuples():
        print(f"{row.path}: {row.problem}")
    # `cure` names the command that writes a damaged file again.
    commands = " and ".join(f"`probestore {command}`" for command in damage["cure"].unique())
    repeat = "Run `probestore verify` without --check-only, then repeat" if check_only else "Repeat"
    raise ProbestoreError(f"{len(damage)} of the store's files failed. {repeat} {commands} to write them again.")
