import pytest
from made import real, value, write

from probestore import ProbestoreError, api

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _atlas():
    real("glottolog-cldf"), real("world-atlas")


def test_the_paper_s_counts():
    found = api.coverage(models=["xlm-r", "llama", "mbert", "bloom", "afrolm"])
    languages = found["languages"]
    assert (
        50
        <= value(found["scores"], "family_languages", model="FacebookAI/xlm-roberta-base", label="Indo-European")
        <= 58
    )
    assert languages.query("model == 'huggyllama/llama-7b' and family != 'Indo-European'")["language"].tolist() == [
        "hun"
    ]
    assert (languages["family"] != "").all()


def test_macrolanguages_dialects_extinct_languages_and_unknown_codes(tmp_path, capsys):
    found = api.coverage(models=["mine"], trained_on=["sw,Twi,lat", "qqq,rw"], out="maps")
    assert found["languages"].set_index("language")["note"].to_dict() == {
        "swh": "macrolanguage swa, taken as swh",
        "twi": "dialect of Akan",
        "lat": "extinct or artificial",
        "qqq": "could not be placed",
        "kin": "",
    }
    assert "qqq" in capsys.readouterr().err
    countries = found["countries"].set_index("country")
    assert countries.loc[["Ghana", "Vatican", "Nigeria"], "covered"].tolist() == [1, 0, 0]
    assert countries.loc["Somaliland", "spoken"] == countries.loc["Somalia", "spoken"] > 0
    assert countries.loc[["Egypt", "Madagascar", "Yemen", "Spain"], "in_africa"].tolist() == [True, True, False, False]
    tree = found["tree"].set_index("name")["covered"]
    assert (tree["Swahili"], tree["isiZulu"]) == (True, False)
    assert len(list(tmp_path.glob("maps/figures/*maps*.svg"))) == 4
    assert not (tmp_path / "features").exists()


def test_a_folder_s_card_gives_its_languages(tmp_path):
    write(tmp_path / "mine" / "README.md", "---\nlanguage: [multilingual, no, am]\n---\n")
    assert api.coverage(models=["./mine"])["languages"]["language"].tolist() == ["nor", "amh"]
    write(tmp_path / "mine" / "README.md", "Nothing here.")
    with pytest.raises(ProbestoreError, match="--trained-on"):
        api.coverage(models=["./mine"])
