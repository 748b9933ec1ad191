"""Random sequences of commands on two stores, with names that clash, beside a plain model of what they must hold."""

import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from small import SIZES, analyse, corpus, extract, overwrite

import probestore
from probestore import ProbestoreError, api
from probestore.extract.models.loading import checkpoints

pytestmark = pytest.mark.slow

LANGUAGES, LAYERS = ("swa", "xho"), (0, 1)
either, stores = st.sampled_from([0, 1]), st.sampled_from([0, 0, 0, 1])
IMPORTED, SERIES = "mine", ["run/checkpoint-1", "run/checkpoint-2"]
# A loose match would take most of these for another.
NAMES = ["final", "Final", "checkpoint-1", *SERIES, IMPORTED]
models = st.sampled_from(["final", *NAMES])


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


def naming(version):
    """The name that a version is of, and what it means. An import has a name of its own in each language."""
    name, weights, code, text, _ = version
    return ((name, code), (weights, text)) if name == IMPORTED else (name, weights)


@dataclass
class Expected:
    """What a store must hold. A version of vectors is (name, weights, language, text, layer)."""

    path: Path
    weights: dict = field(default_factory=dict)  # As `naming` gives them.
    text: dict = field(default_factory=dict)  # By language.
    labels: dict = field(default_factory=dict)  # By language and text.
    vectors: set = field(default_factory=set)
    pruned: set = field(default_factory=set)
    scores: dict = field(default_factory=dict)  # The most seeds, by version and labels.

    def shown(self, versions):
        return {one for one in versions if naming(one) in self.weights.items() and self.text[one[2]] == one[3]}

    def series(self):
        return {(name, self.weights[name]) for name in SERIES if name in self.weights}

    def note(self, versions, labels):
        """Take in what a command stored."""
        self.weights |= dict(map(naming, versions))
        self.text |= {code: text for _, _, code, text, _ in versions}
        self.labels |= {version[2:4]: labels for version in versions}
        self.vectors |= versions
        self.pruned -= versions

    def labels_of(self, version):
        return self.labels[version[2], version[3]]

    def shown_scores(self):
        current = {version: seeds for (version, own), seeds in self.scores.items() if own == self.labels_of(version)}
        return {version: current[version] for version in self.shown(current)}

    def keep(self, wanted):
        self.vectors, self.pruned = set(filter(wanted, self.vectors)), set(filter(wanted, self.pruned))
        self.scores = {key: seeds for key, seeds in self.scores.items() if wanted(key[0])}
        left = self.vectors | self.pruned
        self.weights = {name: own for name, own in self.weights.items() if any(name == naming(one)[0] for one in left)}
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
    def vectors(weights, language, text, split="test"):
        return probestore.open_store(clean(weights, text, 0)).words(language=language, split=split).to_numpy()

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
    for weights, name in product([0, 1], SERIES):
        shutil.copytree(runs[weights], tmp_path / f"author{weights}" / name)

    def source_of(name, weights):
        # A glob, since a checkpoint that is named alone joins no series.
        return f"{tmp_path}/author{weights}/{name[:-1]}[{name[-1]}]" if name in SERIES else f"{name}={runs[weights]}"

    def bring_in(store, weights, text, labels, code, **given):
        """Import the very vectors that the weights give, so that the same truth holds for them."""
        arrays = {split: true_vectors(weights, code, text, split) for split in SIZES}
        data = tmp_path / f"{text}{labels}/data"
        api.import_vectors(IMPORTED, arrays, data=data, languages=code, tasks="pos", store=store.path, **given)

    class Commands(RuleBasedStateMachine):
        @initialize(name=models, weights=either, text=either, two_runs=st.sampled_from([False, False, True]))
        def begin(self, name, weights, text, two_runs):
            folder = Path(tempfile.mkdtemp(dir=tmp_path))
            self.stores = [Expected(folder / "ours"), Expected(folder / "theirs")]
            self.extract(0, "final", 0, 0, 0, LANGUAGES, LAYERS)
            self.analyse(0, LANGUAGES, 1)
            self.extract(1, name, weights, text, 0, ["xho"], [1])
            for at, step in enumerate(SERIES if two_runs else ()):
                self.extract(at, step, weights, 0, 0, ["swa"], [1])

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
            layers = LAYERS if name == IMPORTED else layers
            asked = {(name, weights, code, text, layer) for code in codes for layer in layers}
            if name == IMPORTED:
                for code in codes:
                    bring_in(store, weights, text, labels, code)
            else:
                plan = extract(source_of(name, weights), data, languages=codes, layers=layers, store=store.path)
                assert (set(plan["state"]) == {"stored"}) == (asked <= store.vectors)
            store.note(asked, labels)

        @rule(at=stores, weights=either, code=st.sampled_from(LANGUAGES), is_interrupted=st.booleans())
        def import_in_two_goes(self, at, weights, code, is_interrupted):
            store, replace = self.stores[at], Path.replace
            text = store.text.get(code, 0)
            labels = store.labels.get((code, text), 0)

            def interrupt_at_test(path, target):
                if f"{IMPORTED}/data/{code}/test" in Path(target).as_posix():
                    raise KeyboardInterrupt
                return replace(path, target)

            with pytest.MonkeyPatch.context() as patch, suppress(KeyboardInterrupt):
                if is_interrupted:
                    patch.setattr(Path, "replace", interrupt_at_test)
                bring_in(store, weights, text, labels, code, **{} if is_interrupted else {"splits": "test"})
            opened, origins = probestore.open_store(store.path), set()
            for split in opened.catalog().query("model == @IMPORTED and language == @code")["split"]:
                found = opened.words(IMPORTED, language=code, split=split).to_numpy()
                origins.add(np.array_equal(found, true_vectors(weights, code, text, split)))
            assert len(origins) <= 1, "its splits are from two imports"
            self.extract(at, IMPORTED, weights, text, labels, [code], LAYERS)

        @rule(at=stores, weights=either, text=either, code=st.sampled_from(LANGUAGES), is_early=st.booleans())
        def extract_beside_a_training_job(self, at, weights, text, code, is_early):
            store, load = self.stores[at], checkpoints.load_weights
            best = shutil.copytree(runs[weights], tmp_path / "best", dirs_exist_ok=True)

            def load_and_save_over(*arguments, **keywords):
                if is_early:
                    overwrite(best, runs[1 - weights])
                network = load(*arguments, **keywords)
                network.get_input_embeddings().register_forward_hook(lambda *_: overwrite(best, runs[1 - weights]))
                return network

            asked = {("final", weights, code, text, layer) for layer in LAYERS}
            given = {"data": tmp_path / f"{text}0/data", "languages": code, "layers": LAYERS, "store": store.path}
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(checkpoints, "load_weights", load_and_save_over)
                if asked <= store.vectors:
                    extract(f"final={best}", **given)
                    store.note(asked, 0)
                else:
                    with pytest.raises(ProbestoreError, match="files of final changed"):
                        extract(f"final={best}", **given)

        @rule(at=stores)
        def restore(self, at):
            store = self.stores[at]
            aside = probestore.open_store(store.path).set_aside()
            aside = aside[aside["reason"].str.startswith("other weights") & (aside["versions"] != "")]
            for row in aside.head(1).itertuples():
                api.restore(row.versions, store=store.path)
                store.weights[row.model] = 1 - store.weights[row.model]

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
            """Both stores have work of their own, so this merges them."""
            source, target = self.stores[at], self.stores[1 - at]
            known = source.shown(source.vectors | source.pruned)
            names = dict(map(naming, known)), {own[2]: own[3] for own in known}
            labels = {own[2:4]: source.labels_of(own) for own in known}
            pairs = list(zip((*names, labels), (target.weights, target.text, target.labels), strict=True))
            # An import that the target does not show is in no one's way.
            imports = {naming(one)[0] for one in target.shown(target.vectors | target.pruned)}
            taken = {name: meant for name, meant in target.weights.items() if isinstance(name, str) or name in imports}
            clashing = [(names[0], taken), *pairs[1:]]
            is_other_run = names[0].keys() & SERIES and target.series() and not target.series() & source.series()
            if is_other_run or any(ours | theirs != theirs | ours for ours, theirs in clashing):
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

        @rule(at=stores, name=st.sampled_from([*NAMES, "run", "FINAL", ""]))
        def remove(self, at, name):
            store, meant = self.stores[at], SERIES if name == "run" else [name]
            if any(version[0] in meant for version in store.vectors | store.pruned):
                api.remove(store=store.path, model=name)
                store.keep(lambda version: version[0] not in meant)
            with pytest.raises(ProbestoreError):
                api.remove(store=store.path, model=name)

        @invariant()
        def each_store_shows_all_of_its_current_work_and_no_other(self):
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

    examples = int(os.environ.get("PROBESTORE_SEQUENCES", 3))
    run_state_machine_as_test(Commands, settings=settings(max_examples=examples, stateful_step_count=15))
