import pytest
import transformers
from made import stamps, value, write

import probestore
from probestore import ProbestoreError, api

NAMES, PLACES = ["Juma", "Amina", "Daniel"], ["Kano", "Lagos", "Kigali"]


@pytest.fixture
def given(tiny, tmp_path):
    lines = [f"{name} B-PER\nlives O\nin O\n\u200b O\n{place} B-LOC\n\n" for name in NAMES for place in PLACES]
    lines += [f"in O\n{place} B-LOC\nlives O\n{name} B-PER\n\n" for name in NAMES for place in PLACES]
    for split, text in (("train", lines * 4), ("dev", lines), ("test", lines[::-1])):
        write(tmp_path / "eng" / f"{split}.txt", "".join(text))
    return {"models": [tiny()], "data": "eng", "epochs": 6, "learning_rate": 5e-3, "precision": "fp32"}


def test_it_learns_and_stands_beside_the_probe_and_gives_an_ordinary_folder(given, tmp_path, analyse):
    untrained = api.finetune(**given | {"epochs": 1, "learning_rate": 1e-9})
    best = api.finetune(**given)
    assert value(untrained, "f1") < 0.6 < 0.95 < value(best, "f1")
    before = stamps(tmp_path)
    api.finetune(**given)
    assert stamps(tmp_path) == before
    (folder,) = (tmp_path / "checkpoints").glob("[!.]*")
    assert transformers.AutoConfig.from_pretrained(folder).id2label == {0: "B-LOC", 1: "B-PER", 2: "O"}
    api.extract(models=[*given["models"], folder], data="eng", twin=False)
    probes = analyse(tasks=["ner"], twin=False)["ner"]
    assert value(api.results("finetune", best=True), "probe_f1") == value(probes, "f1", model="bert")
    assert len(probestore.open_store().predictions("finetune", split="test")) == 81
    assert "Fine-tuning ran for 6 epochs" in api.report().read_text("utf-8")


@pytest.mark.slow
def test_an_interrupted_run_resumes_to_the_same_weights(given, tmp_path, monkeypatch):
    api.finetune(**given, store="whole", out="whole-models")
    step, steps = transformers.Trainer.training_step, []

    def counted(self, *rest, **named):
        steps.append(self.state.global_step)
        if len(steps) == 13:
            raise KeyboardInterrupt
        return step(self, *rest, **named)

    monkeypatch.setattr(transformers.Trainer, "training_step", counted)
    with pytest.raises(KeyboardInterrupt):
        api.finetune(**given)
    api.finetune(**given)
    assert steps[13] == 10
    resumed, whole = (next(tmp_path.glob(f"{name}/*/model.safetensors")) for name in ("checkpoints", "whole-models"))
    assert resumed.read_bytes() == whole.read_bytes()


def test_labels_that_train_lacks_and_a_stranger_s_folder_are_refused(given, tmp_path):
    mine = write(tmp_path / "checkpoints" / "bert-eng-ner-eng" / "notes.txt", "mine")
    with pytest.raises(ProbestoreError, match="not written by finetune"):
        api.finetune(**given)
    assert mine.exists()
    write(tmp_path / "eng" / "test.txt", "May B-DATE\n")
    with pytest.raises(ProbestoreError, match="test has DATE, which train lacks"):
        api.finetune(**given)
