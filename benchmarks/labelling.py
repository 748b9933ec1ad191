"""The time and memory of `predict` on a file and on one ten times as long.

    python benchmarks/labelling.py --store STORE --data FILE --task pos [further flags of predict]

The file must have no header, since it is repeated as it is.
"""

import argparse
import tempfile
from pathlib import Path

from measuring import command, print_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    arguments, flags = parser.parse_known_args()
    text = arguments.data.read_text("utf-8").strip("\n") + "\n\n"
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, arguments.data.name)
        out = Path(folder, "labels.csv")
        for times in (1, 1, 10):  # The first run may fit the probe.
            data.write_text(text * times, "utf-8")
            run = command("predict", "--data", data, "--out", out, *flags)
            with out.open("rb") as labels:
                row_count = sum(1 for _ in labels) - 1
            rows.append([f"{row_count:,}", f"{run.seconds:.0f} s", f"{run.peak_bytes / 1e6:,.0f} MB"])
    print_table(["Labels", "Time", "Peak memory"], rows[1:])


if __name__ == "__main__":
    main()
