"""A new command is one subclass of `ModelCommand`, and a new kind of model one subclass of `ModelKind`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import probestore
from probestore import ProbestoreError, api
from probestore.extract.jobs import runner
from probestore.extract.models import model_kinds
from probestore.extract.models.encoder import EncodedLayers, Encoder, PreparedBlock
from probestore.extract.models.extractor import Extractor
from probestore.store.records import Machine, ModelInfo, Notes, Part, Slot, Weights
from probestore.store.repository import Repository


class CountTokens(runner.ModelCommand):
    name = "count"
    computed = 0

    def plan(self, model):
        key = Slot(corpus="none", model=model.name, language="eng")
        return [runner.Step(results=[Part("count", "sizes", 1).cell(key, settings=model.settings)])]

    def compute(self, model, step, missing):
        for result in missing:
            self.computed += 1
            yield runner.Computed(
                result, {result.part: pd.DataFrame({"size": [len(model.tokenizing.loaded)]})}, Notes()
            )


def test_a_new_command_runs_a_checkpoint_once_and_refuses_a_service(tiny):
    study = probestore.Study(models=["openai:writer", str(tiny())])
    store = Path("features").resolve()
    for expected_computations in (1, 0):
        command = CountTokens(study, Repository(store))
        with runner.run(command) as results:
            (result,) = results
            assert result.read(store)["size"].item() > 0
        assert command.computed == expected_computations
        assert command.failures == ["openai:writer is a service, which `count` cannot use. Give a checkpoint."]


class LengthEncoder(Encoder):
    depth = dim = 1
    machine = Machine("", "")

    def turn_to(self, table, unit, tokens):
        return {}

    def prepare(self, block):
        return PreparedBlock([len(text) for text in block.sentences], [], {})

    def encode(self, blocks, wanted, advance):
        yield EncodedLayers([0], lambda: np.reshape(blocks[0].inputs, (1, 1, -1, 1)))


class Ruler(model_kinds.ModelKind):
    description = "a ruler"
    units = ("sentence",)

    @classmethod
    def matches(cls, model):
        return model.source == "ruler"

    def identify(self, repository):
        return Weights("1", "")

    def extractors(self, weights, stored_groups, study):
        extractor = Extractor(
            name=self.model.name,
            model_info=ModelInfo(revision=weights.revision, depth=1, dim=1),
            load=lambda last_layer, precision: LengthEncoder(),
            weights=weights,
            only_pooling="mean",
        )
        return model_kinds.Extractors(extractor)


def test_a_new_kind_gives_vectors_for_its_units_alone(monkeypatch):
    monkeypatch.setattr(model_kinds, "_KINDS", (Ruler, *model_kinds._KINDS))
    assert api.embed(["abc", "a"], model="ruler").to_numpy().ravel().tolist() == [3, 1]
    with pytest.raises(ProbestoreError, match="ruler gives sentence vectors only"):
        api.embed([["a", "b"]], model="ruler")
