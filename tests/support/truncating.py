"""For a process of its own, since reading a mapped file that has been cut short kills it."""

from pathlib import Path

import pytest
from small import extract

from probestore import ProbestoreError
from probestore.extract.models.loading import checkpoints


def extract_while_truncating(folder):
    def truncate(*_):
        Path(folder, "model.safetensors").write_bytes(b"")

    def load_and_watch(*arguments, load=checkpoints.load_weights, **keywords):
        network = load(*arguments, **keywords)
        network.get_input_embeddings().register_forward_hook(truncate)
        return network

    checkpoints.load_weights = load_and_watch
    with pytest.raises(ProbestoreError, match="changed"):
        extract(folder, Path(folder).with_name("data"), store=Path(folder).with_name("features"))
