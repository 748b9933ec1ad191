"""Print the plan of a dry run: what would be done, and the disk and memory that it needs."""

import pandas as pd

from probestore.common.errors import join_names
from probestore.common.messages import size_in_words
from probestore.reports.terminal.printing import count_if_several, join_distinct, print_listing

_MAX_MEMORY_LINES = 6
_HOW_TO_SEE_ALL = "The totals cover every row, and the Python call returns them all."


def show_plan(plan: pd.DataFrame) -> None:
    """Print a dry run's plan: what would be extracted, and the disk and memory that it needs."""
    if "passes" in plan:
        _show_scoring_plan(plan)
        return
    print_listing(_lay_out_plan(plan), _sum_up_plan(plan), _HOW_TO_SEE_ALL)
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
    table = plan.drop(columns="task").assign(**counts)
    by_model = plan.groupby(["model", "corpus"], sort=False).agg(
        languages=("language", count_if_several), passes=("passes", "sum"), tokens=("tokens", "sum")
    )
    print_listing(table, by_model.reset_index(), _HOW_TO_SEE_ALL)
    print(f"Left to run: {plan['passes'].sum():,} passes, of {plan['tokens'].sum():,} tokens in all")


def _lay_out_plan(plan: pd.DataFrame) -> pd.DataFrame:
    """Merge the rows that differ only in their split."""
    keys = ["model", "corpus", "language", "unit", "poolings", "layers", "state"]
    if "part" in plan:
        keys.insert(0, "part")
    merged = plan.groupby(keys, sort=False, dropna=False).agg(
        splits=("split", join_distinct), rows=("rows", _sum_if_known), disk=("bytes", _sum_if_known)
    )
    table = merged.reset_index()
    table["disk"] = [_format_size_if_known(size) for size in table["disk"]]
    return table


def _sum_up_plan(plan: pd.DataFrame) -> pd.DataFrame:
    """Merge the rows of each model and corpus that are in the same state."""
    merged = plan.groupby(["model", "corpus", "state"], sort=False, dropna=False).agg(
        languages=("language", count_if_several), disk=("bytes", _sum_if_known)
    )
    return merged.assign(disk=[_format_size_if_known(size) for size in merged["disk"]]).reset_index()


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
    """Print the memory that the models need, where it could be estimated. Models that need the same share a line."""
    models = plan.dropna(subset="device").drop_duplicates("model")
    if len(models) > _MAX_MEMORY_LINES:  # The largest then come first, since they decide whether the run fits.
        models = models.sort_values("device_bytes", ascending=False, kind="stable")
    models_by_needs: dict[str, list[str]] = {}
    for row in models.itertuples():
        on_device = size_in_words(row.device_bytes)
        on_host = size_in_words(row.host_bytes)
        needs = f"about {on_device} on the device ({row.device}), and {on_host} on the host"
        if not row.device.startswith("cuda"):  # Other devices use the host's memory.
            needs += " in all"
        if row.temporary_bytes:
            needs += f"; {size_in_words(row.temporary_bytes)} of temporary disk"
        models_by_needs.setdefault(needs, []).append(row.model)
    for needs, names in list(models_by_needs.items())[:_MAX_MEMORY_LINES]:
        print(f"Memory for {join_names(names, most=2)}: {needs}")
    if len(models_by_needs) > _MAX_MEMORY_LINES:
        print("The other models need no more on the device.")
