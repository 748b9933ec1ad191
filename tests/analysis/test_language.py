import shutil
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from made import plant, value
from sklearn.metrics import f1_score
from sklearn.metrics.pairwise import cosine_similarity

import probestore
from probestore import ProbestoreError, api
from probestore.analysis.methods import match_clusters
from probestore.analysis.methods.kmeans import Clustering
from probestore.analysis.methods.projection import project

SEMITIC = ["arb_Arab", "amh_Ethi", "tir_Ethi"]


def plant_languages(root, languages, size=40):
    """Layer 0 is the same for all, layer 1 groups by meaning, and layer 2 by language."""
    random = np.random.default_rng(0)
    meaning, planted = random.normal(size=(size, 16)), {}
    for number, language in enumerate(languages):
        own, order = np.eye(16)[number], random.permutation(size)
        vectors = np.array(
            [np.ones((size, 16)), meaning + own + 0.02 * random.normal(size=(size, 16)), meaning + 30 * own]
        )
        table = pd.DataFrame(
            {"sentence": range(size), "id": order.astype(str), "text": [f"{language} {n}" for n in order]}
        )
        plant(root, table, vectors[:, order], language=language, unit="sentence")
        planted[language] = vectors.astype(np.float16).astype(float)
    return planted


def test_matching_is_the_best_of_all_assignments():
    random = np.random.default_rng(0)
    languages, clusters = random.integers(4, size=(2, 60))
    best = max(f1_score(languages, np.array(names)[clusters], average="macro") for names in permutations(range(4)))
    assert match_clusters(languages, clusters).f1 == pytest.approx(best)


def test_it_tells_grouping_by_language_from_grouping_by_meaning(tmp_path, analyse):
    plant_languages(tmp_path / "features", [*SEMITIC, "eng_Latn"])
    best = analyse(tasks=["language"], umap_layers="none")["language"]
    assert (set(best["group"]), set(best["layer"])) == ({"semitic"}, {2})
    assert (value(best, "f1"), value(best, "ami")) == (1, 1)
    assert 0.33 < value(best, "chance_f1") < 0.45
    store = probestore.open_store()
    meaning = store.results("language", layer=1)
    assert value(meaning, "f1") < 0.4
    assert value(meaning, "stray_translation_rate") == 1
    assert not store.results("language", layer=0)["warning"].any()  # As a first token's embedding is.
    assert store.table("language", "confusion", layer=2).query("language == cluster")["sentences"].tolist() == [40] * 3


def test_groups_come_from_languages_in_any_spelling(tmp_path, analyse):
    plant_languages(tmp_path / "features", [*SEMITIC, "swh_Latn"])
    best = analyse(tasks=["language"], languages=["sw", "Amharic"], layers="2", umap_layers="none")["language"]
    assert set(best["language"]) == {"", "swh_Latn", "amh_Ethi"}
    with pytest.raises(ProbestoreError, match="the group bantu needs"):
        analyse(tasks=["language"], groups=["bantu"])


def test_retrieval_against_the_whole_matrix(tmp_path, analyse):
    planted = plant_languages(tmp_path / "features", ["eng_Latn", "swh_Latn"])
    analyse(tasks=["retrieval"])
    rows = probestore.open_store().results("retrieval")
    for layer in (1, 2):
        sides = [planted[language][layer] for language in ("swh_Latn", "eng_Latn")]
        for prefix, pair in (("", sides), ("centred_", [side - side.mean(0) for side in sides])):
            similarity = cosine_similarity(*pair)
            in_row, in_column = (similarity.argmax(axis) == np.arange(40) for axis in (1, 0))
            assert value(rows, f"{prefix}accuracy", layer=layer) == pytest.approx(in_row.mean())
            assert value(rows, f"{prefix}mexa", layer=layer) == pytest.approx((in_row & in_column).mean())
    assert value(rows, "accuracy", layer=2) < 0.5 < value(rows, "centred_accuracy", layer=2)
    assert value(rows, "accuracy", layer=0) == 0


def test_retrieval_tells_apart_vectors_that_nearly_coincide(tmp_path, analyse):
    """As XLM-R's first tokens do. Only equal ones tie."""
    random = np.random.default_rng(0)
    shared, meaning = np.eye(64)[0] * 30, random.normal(size=(50, 64)) * 0.002
    sides = [(shared + meaning + 0.003 * random.normal(size=(50, 64))).astype(np.float16) for _ in range(2)]
    sides[1][1] = sides[1][0]
    table = pd.DataFrame({"sentence": range(50), "id": np.arange(50).astype(str), "text": np.arange(50).astype(str)})
    for language, side in zip(["fra", "eng"], sides, strict=True):
        plant(tmp_path / "features", table, side[None], language=language, unit="sentence")
    nearest = cosine_similarity(*np.array(sides, float)).argmax(1)
    expected = (nearest == np.arange(50))[2:].sum() / 50
    best = analyse(tasks=["retrieval"])["retrieval"]
    assert value(best, "accuracy") == expected > 0.3


def test_k_means_intervals_cover_the_seeds():
    languages = np.arange(400) % 2
    assigned = np.array([languages, languages, np.arange(400) // 2 % 2])
    low, high = Clustering(["a", "b"], languages, np.arange(400) // 2, assigned).f1().interval
    assert low < 0.5 and high > 0.99


def test_umap_is_seeded_and_stored_with_ids(store):
    where = {"model": "bert", "pooling": "mean"}
    points = probestore.open_store(store).table("language", "umap", **where)
    assert points.groupby("id").size().tolist() == [3] * 30
    shutil.rmtree(store / "results/language/umap")
    probestore.api.analyse(tasks=["language"], models=["bert"], poolings=["mean"], layers="2", seeds=2, workers=0)
    pd.testing.assert_frame_equal(probestore.open_store(store).table("language", "umap", **where), points)


def test_equal_vectors_share_a_point():
    assert len(np.unique(project(np.ones((20, 4), np.float32)), axis=0)) == 1


@pytest.mark.parametrize(("decoder", "otherwise"), [(False, "first"), (True, "last")])
def test_with_no_dev_score_the_mean_leads_and_then_the_model_s_usual_token(tmp_path, decoder, otherwise):
    table = pd.DataFrame({"sentence": range(20), "id": np.arange(20).astype(str), "text": np.arange(20).astype(str)})
    for poolings, expected in ((["first", "last"], otherwise), (["mean"], "mean")):
        for seed, (pooling, language) in enumerate((pooling, own) for pooling in poolings for own in ("fra", "eng")):
            vectors = np.random.default_rng(seed).normal(size=(1, 20, 8))
            facts = {"language": language, "unit": "sentence", "pooling": pooling, "decoder": decoder}
            plant(tmp_path / "features", table, vectors, **facts)
        best = api.analyse(tasks=["language", "retrieval"], umap_layers="none", seeds=1, workers=0)
        assert set(best["language"]["pooling"]) == set(best["retrieval"]["pooling"]) == {expected}
        assert probestore.open_store().sentences(language="fra").attrs["pooling"] == expected
