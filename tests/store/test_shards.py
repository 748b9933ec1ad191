from pathlib import Path

import numpy as np
import pytest
import zarr
from made import plant, words_table


@pytest.mark.parametrize(("rows", "block_rows"), [(1, 256), (7, 256), (256, 256), (700, 256), (2500, 1024)])
def test_shards_are_byte_for_byte_what_zarr_writes(rows, block_rows):
    vectors = np.random.default_rng(0).normal(size=(2, 5, rows)).astype(np.float16).transpose(0, 2, 1)
    plant(Path("features"), words_table(["a"] * rows), vectors, block_rows=block_rows)
    (ours,) = Path("features").glob("vectors/*/*/*/*.zarr/vectors")
    Path("theirs").mkdir()
    Path("theirs/zarr.json").write_bytes((ours / "zarr.json").read_bytes())
    zarr.open_array("theirs")[:] = vectors
    written = [
        {own.relative_to(top): own.read_bytes() for own in top.glob("c/*/*/0")} for top in (ours, Path("theirs"))
    ]
    assert written[0] == written[1] and len(written[0]) == 2 * -(-rows // block_rows)
