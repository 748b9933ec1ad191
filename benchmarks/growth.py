"""What a write, a query and a report cost as a store grows from 2,184 to 21,840 cells, beside the first release.

    python benchmarks/growth.py

Each side probes a random 12-layer model on MasakhaPOS's six languages with three seeds, which makes 312 cells. Those
are then copied out under 7 and under 70 model names. The copies serve for their number alone, and are thrown away.
"""

import json
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from measuring import command, median_seconds, print_table, read_words, timed, unpack_commit
from synthetic import random_model

from probestore.store import checksums, versions
from probestore.store.repository import Repository
from probestore.store.results import result_folders
from probestore.store.results.result import DESCRIPTION, Result
from probestore.store.vectors import groups

MODELS = (7, 70)
REPORTS = 3
STUDY = """
data = "masakhapos"
tasks = ["pos"]
models = ["./model-0"]
languages = ["swa", "ibo", "hau", "lug", "xho", "pcm"]
max_train_sentences = 50
[probe]
max_epochs = 2
"""
# Runs under either release, and prints the median seconds of each call.
CALLS = """
import json, shutil, statistics, sys, time
from dataclasses import replace
from pathlib import Path
from probestore import api
try:
    from probestore.store.results.result import read_result
except ImportError:
    from probestore.store.cells import read_cell as read_result

root = Path(sys.argv[1]).resolve()

def median(call, times):
    seconds = []
    for number in range(times):
        started = time.perf_counter()
        call(number)
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)

def write(number):
    slot, layer = result.slot, 100 + number
    slot = slot | {"layer": layer} if isinstance(slot, dict) else slot.at(layer=layer)
    replace(result, slot=slot).write(root, tables)

one_model = median(lambda _: api.results("pos", store=root, model="model-0"), 9)
one_language = median(lambda _: api.results("pos", store=root, model="model-0", language="xho"), 9)
stored = set(root.glob("results/pos/scores/**/cell.json"))
entry = read_result(min(stored).parent)
result = getattr(entry, "result", None) or entry.cell
tables = {name: result.read(root, name) for name in entry.tables}
print(json.dumps([median(write, 41), one_model, one_language]))
for path in set(root.glob("results/pos/scores/**/cell.json")) - stored:
    shutil.rmtree(path.parent)
"""
SCORING = """
import json, time
import numpy as np
try:
    from probestore.core.tasks import metrics
except ImportError:
    from probestore import metrics

def seconds(sentences):
    hits = np.random.default_rng(0).random((3, sentences)) < 0.8
    started = time.perf_counter()
    for _ in range(20):
        metrics.share(np.arange(sentences), hits)
    return time.perf_counter() - started

print(json.dumps([seconds(16_000), seconds(17_000)]))
"""


def renamed(record: Any, names: dict[str, str]) -> Any:
    if isinstance(record, dict):
        return {key: renamed(value, names) for key, value in record.items()}
    if isinstance(record, list):
        return [renamed(value, names) for value in record]
    return names.get(record, record) if isinstance(record, str) else record


def add_models(root: Path, numbers: range, is_released: bool) -> None:
    """Copy the first model's cells, and the descriptions of its groups, since none of this reads a vector."""
    found = [group for group in Repository(root).groups() if group.model == "model-0"]
    entries = sorted(
        (own for own in result_folders.read_undamaged(root) if own.slot.model == "model-0"), key=lambda own: own.written
    )
    for model in (f"model-{number}" for number in numbers):
        names = {"model-0": model}
        for group in found:
            copy = replace(group, model=model)
            groups.write_group(copy.path(root) / groups.METADATA, copy)
            names[group.fingerprint] = copy.fingerprint
        for entry in entries:
            description = renamed(checksums.read_json(entry.folder / DESCRIPTION), names)
            cell = Result.from_record(description["attributes"]["cell"])
            names[entry.result.address] = cell.address
            folder = root / cell.address if is_released else cell.target_folder(root)
            checksums.write_json(folder / DESCRIPTION, description)
            for path in entry.paths:
                (folder / path.name).hardlink_to(path)
        if not is_released:
            with versions.editing(root) as held:
                held.activate_model(model, found[0].weights)


def measure(root: Path, is_released: bool) -> list[list[float]]:
    """For each size: the seconds of a write, two queries and a report."""
    command("extract", "--store", root)
    command("analyse", "--store", root)
    measured = []
    for before, models in zip((1, *MODELS), MODELS, strict=False):
        add_models(root, range(before, models), is_released)
        calls = json.loads(timed(sys.executable, "-c", CALLS, root).output)
        reports = [command("report", "--store", root, "--out", f"{root}-{models}-{run}") for run in range(REPORTS)]
        measured.append([*calls, median_seconds(reports)])
    return measured


def main() -> None:
    random_model(Path("model-0"), read_words("masakhapos", "xho")["text"], layers=12, dim=64, vocabulary=2000)
    Path("study.toml").write_text(STUDY)
    ours, scoring = measure(Path("ours").resolve(), is_released=False), [timed(sys.executable, "-c", SCORING)]
    os.environ["PYTHONPATH"] = str(unpack_commit("d0537ab", ["conllu", "pycountry"]))
    theirs = measure(Path("theirs").resolve(), is_released=True)
    scoring.append(timed(sys.executable, "-c", SCORING))
    rows = []
    measures = ("Writing one cell", "`results` of one model", "`results` of one model and language", "`report`")
    for at, name in enumerate(measures):
        sides = [(small[at], large[at]) for small, large in (ours, theirs)]
        rows.append([name, *(text for own in sides for text in (*map(in_words, own), f"{own[1] / own[0]:.2f}×"))])
    print_table(["", "2,184 cells", "21,840", "Growth", "First release: 2,184", "21,840", "Growth"], rows)
    print(f"\nThe large report takes {ours[1][-1] / theirs[1][-1]:.0%} of the first release's time.")
    for side, run in zip(("Now", "First release"), scoring, strict=True):
        print(f"{side}: 20 scores on 16,000 and 17,000 sentences take", *map(in_words, json.loads(run.output)))


def in_words(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
