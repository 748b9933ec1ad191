import pytest
from made import downloadable, real, value, write

import probestore
from probestore import api


def test_figures_by_hand_and_as_extraction_records_them(tiny, tmp_path):
    write(tmp_path / "swa" / "train.txt", "na O\nya B-PER\n\nkwa O\n")
    write(tmp_path / "swa" / "dev.txt", "na O\n")
    # ▁na, ▁ya | ▁ ƙ ƙ, ▁ <unk>, ▁ ọ
    write(tmp_path / "swa" / "test.txt", "na O\nya B-PER\n\nƙƙ B-LOC\nሰ O\no\u0323 I-LOC\n")
    given = {"data": "swa", "models": [tiny("xlm-roberta")], "splits": ["test"], "twin": False}
    rows = api.audit(**given)
    expected = {"fertility": 9 / 5, "split_rate": 0.6, "unknown_rate": 1 / 9, "bare_rate": 0.6, "over_limit_rate": 0}
    expected |= {
        "train_overlap": 0.5,
        "unseen_rate": 0.6,
        "non_nfc_rate": 0.2,
        "ill_formed_rate": 1 / 3,
        "label_shift": 0.4,
    }
    assert {metric: value(rows, metric) for metric in expected} == pytest.approx(expected)
    assert not (tmp_path / "features").exists()
    api.extract(**given)
    assert {metric: value(probestore.open_store().results("audit"), metric) for metric in expected} == pytest.approx(
        expected
    )


@pytest.mark.slow
def test_real_tokenizers_on_real_corpora():
    real("masakhane-pos"), real("sib-200")
    models = [downloadable("FacebookAI/xlm-roberta-base")]
    rows = api.audit(data="masakhapos", models=models, languages=["xho", "swa", "ibo"], splits=["test"])
    assert value(rows, "fertility", language="xho") == pytest.approx(2.6, abs=0.05)
    assert value(rows, "fertility", language="swa") == pytest.approx(1.5, abs=0.05)
    assert value(rows, "bare_rate", language="ibo") == pytest.approx(0.24, abs=0.01)
    models = [downloadable("google-bert/bert-base-multilingual-cased")]
    rows = api.audit(data="sib200", models=models, languages=["Amharic"], splits=["test"])
    assert "mostly unknown" in rows.query("metric == 'unknown_rate'")["warning"].item()
