"""Words a second around a model that costs nothing: the most that this host could take from a GPU.

    python benchmarks/pipeline.py

Reading, loading the tokenizer, tokenising, aligning, pooling and writing are the real ones, on
MasakhaNER 2.0 isiXhosa at 13 × 768.
"""

import gc
import json
import math
import os
import tempfile
import time
from pathlib import Path
from typing import Any

from measuring import MODEL, size_of
from stand_in import WaitingNetwork, standing_in

from probestore import api

# A virtual machine fills memory that it has just freed ten times faster than other memory. Neither side gets any.
_SECONDS_TO_SETTLE = 15


def plain_writing(folder: Path, size: int) -> float:
    time.sleep(_SECONDS_TO_SETTLE)
    data, started = os.urandom(8192 * 768 * 2), time.perf_counter()
    for number in range(size // len(data)):
        (folder / str(number)).write_bytes(data)
    return time.perf_counter() - started


def main() -> None:
    gc.set_threshold(500_000)  # As the command line does.
    settings: dict[str, Any] = {"models": [MODEL], "device": "cpu", "precision": "fp32", "twin": False}
    with tempfile.TemporaryDirectory() as name, standing_in(WaitingNetwork(math.inf)):
        # A first, small run does the imports.
        api.extract(store=Path(name, "first"), tasks="pos", languages="swa", splits="dev", **settings)
        time.sleep(_SECONDS_TO_SETTLE)
        store = Path(name, "store")
        started = time.perf_counter()
        plan = api.extract(store=store, data="masakhaner2", languages=["xho"], **settings)
        seconds, words, size = time.perf_counter() - started, plan["rows"].sum(), size_of(store)
        times = {"words a second": seconds, "with plain files": plain_writing(Path(name), size)}
        print(json.dumps({title: round(words / own) for title, own in times.items()}))


if __name__ == "__main__":
    main()
