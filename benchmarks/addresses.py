"""The requests and bytes that a store takes at an address, on a MinIO server that this starts on loopback.

    python benchmarks/addresses.py --store STORE --task pos --model MODEL --language LANGUAGE --layer 8

A copy of the store gets the task's scores again under made-up languages, until it has `--results` of them.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from measuring import REPOSITORY, command, print_table

from probestore import api, open_store
from probestore.store.repository import Repository

_LAYERS = 13


def multiply_scores(root: Path, task: str, count: int) -> None:
    scores = Repository(root).results(task)
    for number in range(count - len(scores)):
        entry = scores[number % len(scores)]
        slot = entry.slot.at(model=scores[0].slot.model, language=f"made-{number // _LAYERS}", layer=number % _LAYERS)
        replace(entry, result=replace(entry.result, slot=slot)).copy_to(root)


def main() -> None:
    sys.path.append(str(REPOSITORY / "tests" / "support"))
    from object_stores import Proxy, minio, s3_environment
    from servers import serving

    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--store", "--task", "--model", "--language"):
        parser.add_argument(flag, required=True)
    parser.add_argument("--layer", type=int, required=True)
    parser.add_argument("--results", type=int, default=20_000)
    given = parser.parse_args()
    address = "s3://bucket/study"
    rows = []
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as data, minio(Path(data)) as port:
        root = Path(folder).resolve() / "store"
        api.copy(store=given.store, to=root)
        multiply_scores(root, given.task, given.results)
        where = {"model": given.model, "language": given.language}
        stored = open_store(root).catalog().query("model == @given.model and language == @given.language")
        layer_bytes = (stored["bytes"] / stored["layers"].map(len)).sum()
        proxy = Proxy(port)

        def measure(name: str, work: Callable[[], object]) -> None:
            proxy.reset()
            started = time.perf_counter()
            work()
            seconds = time.perf_counter() - started
            rows.append([name, f"{len(proxy.requests):,}", f"{proxy.bytes_down / 1e6:,.2f} MB", f"{seconds:.0f} s"])

        with serving(proxy.handler()) as endpoint:
            os.environ.update(s3_environment(endpoint))
            measure("Uploading", lambda: api.copy(store=root, to=address))
            measure("Uploading again", lambda: api.copy(store=root, to=address))
            measure("`results`", lambda: command("results", "--task", given.task, "--store", address))
            measure(
                f"One layer of one language, of {layer_bytes / 1e6:.2f} MB",
                lambda: open_store(address).frame(layer=given.layer, **where).compute(),
            )
    print_table(["", "Requests", "Fetched", "Time"], rows)


if __name__ == "__main__":
    main()
