"""Random sequences of commands on two stores, with names that clash, beside a plain model of what they must hold."""

import os
import tempfile
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from small import analyse, corpus, extract

import probestore
from probestore import ProbestoreError, api

LANGUAGES, LAYERS = ("swa", "xho"), (0, 1)
either, stores = st.sampled_from([0, 1]), st.sampled_from([0, 0, 0, 1])
models = st.sampled_from(["final", "final", "other"])


def some(values):
    return st.sampled_from([list(values), *([value] for value in values)])


def scores_in(store):
    """By model, language and layer: the seeds, and all the scores."""
    try:
        rows = api.results("pos", store=store)
    except ProbestoreError as error:
        assert "no results" in str(error) or "no current" in str(error)
        return {}
    return {
        key: (own["seeds"].iloc[0], own["value"].tolist()) for key, own in rows.groupby(["model", "language", "layer"])
    }


@dataclass
class Expected:
    """What a store must hold. A version of vectors is (name, weights, language, text, layer)."""

    path: Path
    weights: dict = field(default_factory=dict)  # By name.
    text: dict = field(default_factory=dict)  # By language.
    labels: dict = field(default_factory=dict)  # By language and text.
    vectors: set = field(default_factory=set)
    pruned: set = field(default_factory=set)
    scores: dict = field(default_factory=dict)  # The most seeds, by version and labels.

    def shown(self, versions):
        return {own for own in versions if (self.weights[own[0]], self.text[own[2]]) == (own[1], own[3])}

    def labels_of(self, version):
        return self.labels[version[2], version[3]]

    def shown_scores(self):
        current = {version: seeds for (version, own), seeds in self.scores.items() if own == self.labels_of(version)}
        return {version: current[version] for version in self.shown(current)}

    def keep(self, wanted):
        self.vectors, self.pruned = set(filter(wanted, self.vectors)), set(filter(wanted, self.pruned))
        self.scores = {key: seeds for key, seeds in self.scores.items() if wanted(key[0])}
        left = self.vectors | self.pruned
        self.weights = {name: own for name, own in self.weights.items() if any(name == one[0] for one in left)}
        self.text = {code: own for code, own in self.text.items() if any(code == one[2] for one in left)}
        self.labels = {key: own for key, own in self.labels.items() if any(key == one[2:4] for one in left)}


@pytest.fixture
def truth(runs, tmp_path):
    """Gives a version's vectors, and its scores, from a store that never held another."""

    @cache
    def clean(weights, text, labels):
        store = tmp_path / f"clean-{weights}{text}{labels}"
        extract(runs[weights], corpus(tmp_path / f"{text}{labels}/data", text, labels), layers=LAYERS, store=store)
        return store

    @cache
    def vectors(weights, language, text):
        return probestore.open_store(clean(weights, text, 0)).words(language=language, split="test").to_numpy()

    @cache
    def scores(weights, text, labels, seeds):
        analyse(store=clean(weights, text, labels), seeds=seeds)
        rows = api.results("pos", store=clean(weights, text, labels), seeds=seeds)
        return {key: own["value"].tolist() for key, own in rows.groupby(["language", "layer"])}

    every = [scores(*version, 1)["swa", 1] for version in product([0, 1], repeat=3)]
    assert all(one != other for one, other in combinations(every, 2)), "a mixture would not show"
    return vectors, scores


def test_no_sequence_of_commands_loses_or_mixes_finished_work(runs, truth, tmp_path):
    true_vectors, true_scores = truth

    class Commands(RuleBasedStateMachine):
        @initialize(weights=either, text=either)
        def begin(self, weights, text):
            folder = Path(tempfile.mkdtemp(dir=tmp_path))
            self.stores = [Expected(folder / "ours"), Expected(folder / "theirs")]
            self.extract(0, "final", 0, 0, 0, LANGUAGES, LAYERS)
            self.analyse(0, LANGUAGES, 1)
            self.extract(1, "other", weights, text, 0, ["xho"], [1])

        @rule(
            at=stores,
            name=models,
            weights=either,
            text=either,
            labels=either,
            codes=some(LANGUAGES),
            layers=some(LAYERS),
        )
        def extract(self, at, name, weights, text, labels, codes, layers):
            store, data = self.stores[at], tmp_path / f"{text}{labels}/data"
            plan = extract(f"{name}={runs[weights]}", data, languages=codes, layers=layers, store=store.path)
            asked = {(name, weights, code, text, layer) for code in codes for layer in layers}
            assert (set(plan["state"]) == {"stored"}) == (asked <= store.vectors)
            store.weights[name] = weights
            store.text |= dict.fromkeys(codes, text)
            store.labels |= {(code, text): labels for code in codes}
            store.vectors |= asked
            store.pruned -= asked

        @rule(at=stores, codes=some(LANGUAGES), seeds=st.sampled_from([1, 2]))
        def analyse(self, at, codes, seeds):
            store = self.stores[at]
            known = {own for own in store.shown(store.vectors | store.pruned) if own[2] in codes}
            try:
                analyse(store=store.path, languages=codes, seeds=seeds)
                assert all(store.shown_scores().get(own, 0) >= seeds for own in known & store.pruned)
            except ProbestoreError as error:
                assert "pruned" in str(error) if known & store.pruned else {own[2] for own in known} != set(codes)
            for version in known & store.vectors:
                key = version, store.labels_of(version)
                store.scores[key] = max(seeds, store.scores.get(key, 0))

        @rule(at=either, vectors=st.booleans())
        def copy(self, at, vectors):
            source, target = self.stores[at], self.stores[1 - at]
            known = source.shown(source.vectors | source.pruned)
            names = {own[0]: own[1] for own in known}, {own[2]: own[3] for own in known}
            labels = {own[2:4]: source.labels_of(own) for own in known}
            pairs = list(zip((*names, labels), (target.weights, target.text, target.labels), strict=True))
            if any(ours | theirs != theirs | ours for ours, theirs in pairs):
                with pytest.raises(ProbestoreError, match="nothing was copied"):
                    api.copy(store=source.path, to=target.path, vectors=vectors)
                return
            api.copy(store=source.path, to=target.path, vectors=vectors)
            for ours, theirs in pairs:
                theirs |= ours
            target.vectors |= known & source.vectors if vectors else set()
            target.pruned = (target.pruned | known) - target.vectors
            for version, seeds in source.shown_scores().items():
                key = version, source.labels_of(version)
                target.scores[key] = max(seeds, target.scores.get(key, 0))

        @rule(at=stores, check_only=st.booleans())
        def verify(self, at, check_only):
            assert api.verify(store=self.stores[at].path, check_only=check_only).empty

        @rule(at=stores, vectors=st.booleans())
        def prune(self, at, vectors):
            store = self.stores[at]
            api.prune(store=store.path, vectors=vectors)
            if vectors:
                store.vectors, store.pruned = set(), store.vectors | store.pruned
            else:
                store.scores = {(own, store.labels_of(own)): seeds for own, seeds in store.shown_scores().items()}
                store.keep(lambda version: bool(store.shown([version])))

        @rule(at=stores)
        def remove(self, at):
            store = self.stores[at]
            if any(own[0] == "other" for own in store.vectors | store.pruned):
                api.remove(store=store.path, model="other")
                store.keep(lambda version: version[0] != "other")

        @invariant()
        def each_store_shows_all_of_its_holders_work_and_no_other(self):
            for store in self.stores:
                self.check(store)

        def check(self, store):
            opened, shown = probestore.open_store(store.path), store.shown(store.vectors)
            catalog = opened.catalog().query("split == 'test'").explode("layers")
            listed = set(zip(catalog["model"], catalog["language"], catalog["layers"], strict=True))
            assert listed == {(name, code, layer) for name, _, code, _, layer in shown}
            for name, weights, code, text, layer in shown:
                words = opened.words(name, language=code, split="test", layer=layer)
                np.testing.assert_array_equal(words[0], true_vectors(weights, code, text)[layer])
            assert scores_in(store.path) == {
                (name, code, layer): (seeds, true_scores(weights, text, store.labels[code, text], seeds)[code, layer])
                for (name, weights, code, text, layer), seeds in store.shown_scores().items()
            }

        def teardown(self):
            """All that was set aside comes back when its command is repeated."""
            for at, store in enumerate(getattr(self, "stores", [])):
                made = {(own, store.labels_of(own)) for own in store.vectors} | set(store.scores)
                for (name, weights, code, text, layer), labels in sorted(made):
                    version = name, weights, code, text, layer
                    if version not in store.shown([version]) or labels != store.labels_of(version):
                        self.extract(at, name, weights, text, labels, [code], [layer])
                        self.check(store)

    examples = int(os.environ.get("PROBESTORE_SEQUENCES", 6))
    run_state_machine_as_test(Commands, settings=settings(max_examples=examples, stateful_step_count=15))
