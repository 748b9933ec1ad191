"""What `likelihood` makes of a model's bits: scores, the n-gram, parity, minimal pairs, comparisons and the report."""

import json
import math
import shlex
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made import REPOSITORY, blocks, invoke, read_corpus, real, value, write
from scoring import causal_bits, masked_model, score, table
from tiny import sample_sentences
from training import run_folder

import probestore
from probestore import ProbestoreError, api

GOOD = [f"The {noun} {verb}s here." for noun in ("dog", "child", "market", "boat") for verb in ("stay", "work", "wait")]
PAIRS = pd.DataFrame({"good": GOOD, "bad": [text.replace("s here", " here") for text in GOOD]})
PAIRS["phenomenon"] = ["subject", "object"] * 6


def ngram_bits(train, text):
    """An interpolated Kneser-Ney 6-gram, from its definition."""

    def ngrams(text):
        symbols = (-1,) * 5 + tuple(text.encode())
        return [symbols[at : at + 6] for at in range(len(symbols) - 5)]

    counts = {6: Counter(ngram for line in train for ngram in ngrams(line))}
    for length in range(5, 0, -1):
        counts[length] = Counter(ngram[1:] for ngram in counts[length + 1])

    def probability(ngram):
        if not ngram:
            return 1 / 256
        followers = [count for other, count in counts[len(ngram)].items() if other[:-1] == ngram[:-1]]
        if not followers:
            return probability(ngram[1:])
        return (max(counts[len(ngram)][ngram] - 0.75, 0) + 0.75 * len(followers) * probability(ngram[1:])) / sum(
            followers
        )

    return -sum(math.log2(probability(ngram)) for ngram in ngrams(text))


def test_scores_are_sums_over_sentences_beside_an_ngram_of_train(tiny):
    train, test = sample_sentences()[:20], [*sample_sentences()[20:25], "ሰላም ọmọ"]
    write(Path("swa/train.txt"), "\n".join(train)), write(Path("swa/test.txt"), "\n\n".join(test))
    rows = api.likelihood(model=tiny("gpt2"), data="swa")
    bits, size = sum(causal_bits(tiny("gpt2"), text, 0) for text in test), len("".join(test).encode())
    assert value(rows, "bits_per_byte") == pytest.approx(bits / size, 1e-5)
    assert value(rows, "bits_per_sentence") == pytest.approx(bits / 6, 1e-5)
    assert value(rows, "ngram_bits_per_byte") == pytest.approx(sum(ngram_bits(train, text) for text in test) / size)
    assert "information_parity" not in set(rows["metric"])

    api.likelihood(model=tiny("gpt2"), data="swa", split="train")
    assert api.results("likelihood", metric="bits_per_byte")["split"].tolist() == ["test", "train"]


def test_without_train_the_ngram_never_sees_a_text_its_copy_or_its_document(tiny):
    texts = [*sample_sentences()[:10], sample_sentences()[0]]
    frame = pd.DataFrame({"text": texts, "document": [*"aabbccddeee"]})
    api.likelihood(model=tiny("gpt2"), data=frame)
    found = table("sentences")["ngram_bits"]
    assert found[1] == pytest.approx(ngram_bits(texts[2:10], texts[1]))
    assert found[10] == found[0]
    assert found[2] == pytest.approx(ngram_bits(texts[:2] + texts[4:], texts[2]))


def test_losing_to_the_ngram_is_said_only_where_it_is_so(tiny):
    score(tiny("gpt2"), GOOD)
    assert "byte n-gram predicts this text better" in api.results("likelihood")["warning"][0]
    assert api.compare("likelihood", against="ngram")["difference"].item() > 0
    score(tiny("gpt2"), sample_sentences()[:8], corpus="unlike")
    rows = api.results("likelihood", corpus="unlike")
    assert value(rows, "bits_per_byte") < value(rows, "ngram_bits_per_byte") and not rows["warning"].any()


def test_parity_matches_translations_by_id_and_reads_a_pivot_that_was_not_named(tiny):
    english, swahili = (read_corpus("sample", tasks="topic")[code, "test"]["text"].tolist() for code in ("eng", "swa"))
    swahili[3] = ""
    write(Path("news/eng.txt"), "\n".join(english)), write(Path("news/swa.txt"), "\n".join(swahili))
    rows = api.likelihood(model=tiny("gpt2"), data="news", language="swa")
    assert set(rows["pivot"]) == {"eng"} and "translations" not in "".join(rows["warning"])
    api.copy(to="copy", language="swa")
    assert api.results("likelihood", store="copy").equals(api.results("likelihood", language="swa"))

    pairs = table("sentences", language="swa").merge(table("sentences", language="eng"), on="id")
    assert pairs["text_y"].tolist() == english[:3] + english[4:]
    assert value(rows, "information_parity", language="swa") == pytest.approx(
        (pairs["bits_y"] / pairs["bits_x"]).mean()
    )
    ratio = pairs["tokens_x"].sum() / pairs["tokens_y"].sum()
    assert value(rows, "token_ratio", language="swa") == pytest.approx(ratio)
    assert value(rows, "information_parity", language="eng") == 1
    assert value(api.audit(model=tiny("gpt2"), data="news", language="swa"), "token_ratio") == pytest.approx(ratio)
    turned = api.audit(model=tiny("gpt2"), data="news", pivot="Swahili")
    assert value(turned, "token_ratio", language="eng") == pytest.approx(1 / ratio)
    with pytest.raises(ProbestoreError, match="has no French to be the pivot"):
        api.likelihood(model=tiny("gpt2"), data="news", pivot="fra")
    assert "token_ratio" not in set(api.audit(model=tiny("gpt2"), data="news", pivot="fra")["metric"])
    write(Path("news/fra.txt"), "\n".join(english))
    api.likelihood(model=tiny("llama"), data="news", language="swa", pivot="fra")
    with pytest.raises(ProbestoreError, match="against different pivots"):
        api.compare("likelihood", ["gpt2", "llama"], metric="information_parity", language="swa")


def test_unrelated_files_get_no_parity_or_a_warning_on_it(tiny):
    random = np.random.default_rng(0)
    lines = [" ".join(["na"] * length) for length in random.integers(2, 20, 200)]
    write(Path("raw/eng.txt"), "\n".join(lines[:100])), write(Path("raw/swa.txt"), "\n".join(lines[100:]))
    rows = api.likelihood(model=tiny("gpt2"), data="raw").set_index(["language", "metric"])["warning"]
    assert "may be no translations" in rows["swa", "information_parity"]
    assert "translations" not in rows["swa", "bits_per_byte"]
    assert "token_ratio" not in set(api.audit(model=tiny("gpt2"), data="raw")["metric"])
    write(Path("raw/hau.txt"), "\n".join(lines[101:]))
    rows = api.likelihood(model=tiny("gpt2"), data="raw")
    assert set(rows.query("metric == 'information_parity'")["language"]) == {"eng", "swa"} < set(rows["language"])


def test_a_folder_of_documents_is_one_language(tiny):
    texts = [f"{'Na ' * number}{text}" for number, text in enumerate(GOOD)]
    for number in range(6):
        write(Path("docs", f"article{number}.txt"), "\n\n".join(texts[2 * number : 2 * number + 2]))
    api.likelihood(model=tiny("gpt2"), data="docs", language="swa")
    sentences = table("sentences", language="swa")
    assert sentences["text"].tolist() == texts
    assert sentences["ngram_bits"][3] == pytest.approx(ngram_bits(texts[:2] + texts[4:], texts[3]))
    write(Path("news/news_swahili.txt"), texts[0]), write(Path("news/news_hausa.txt"), texts[1])
    with pytest.raises(ProbestoreError, match="There is no language 'swa' here"):
        api.likelihood(model=tiny("gpt2"), data="news", language="swa")


def test_scores_follow_the_models_languages_and_say_when_their_ngrams_differ(tiny, caplog):
    given = {"language": "eng", "max_test_sentences": 6}
    assert set(api.likelihood(model=tiny("gpt2"), trained_on="eng", **given)["coverage"]) == {"seen"}
    assert set(api.likelihood(model=tiny("gpt2"), trained_on="swa", **given)["coverage"]) == {"unseen"}
    api.likelihood(model=tiny("llama"), max_train_sentences=5, **given)
    assert "its training text (5 sentences) differs" in api.results("likelihood")["warning"].iloc[-1]
    invoke("info")
    assert "It also holds likelihood, for gpt2, llama on sample" in caplog.text


def test_words_join_with_predictions_and_a_sample_hides_no_probe(store, tiny):
    before = api.results("pos")
    api.likelihood(model=tiny("gpt2"), language="swa", max_test_sentences=5)
    pd.testing.assert_frame_equal(api.results("pos"), before)
    api.likelihood(model=tiny("gpt2"), language="swa")
    found = {}
    exec(blocks(REPOSITORY / "docs/likelihood.md", "python")[0], found)
    assert len(found["both"]) == len(found["predictions"]) > 0
    words = probestore.open_store().words("bert", language="swa", split="test")
    assert found["surprisal"][["sentence", "text"]].to_numpy().T.tolist() == [
        words[name].to_numpy().tolist() for name in ("sentence", "text")
    ]


def test_minimal_pairs_count_strict_wins_overall_and_by_category(tiny):
    pairs = PAIRS.copy()
    pairs.loc[0, "bad"] = pairs.loc[0, "good"]
    pairs.loc[[1, 2, 3], ["good", "bad"]] = pairs.loc[[1, 2, 3], ["bad", "good"]].to_numpy()
    rows = api.likelihood(model=tiny("gpt2"), data=pairs)
    bits = pairs[["good", "bad"]].map(lambda text: causal_bits(tiny("gpt2"), text, 0))
    is_right = bits["good"] < bits["bad"]
    assert 0 < is_right.mean() == value(rows, "accuracy") < 1
    assert value(rows, "category_accuracy", category="object") == is_right[1::2].mean()
    others = pairs["good"][np.arange(12) % 5 != 4]
    expected = ngram_bits(others, pairs["good"][4]) < ngram_bits(others, pairs["bad"][4])
    assert table("pairs", "minimal-pairs")["is_ngram_right"][4] == expected
    assert "8% of the pairs both sentences are equally probable" in rows["warning"][0]


@pytest.mark.parametrize(
    ("name", "header", "given"),
    [
        ("a.csv", "Sentence Good;Sentence Bad;Category", {}),
        ("a.tsv", "sen\twrong_sen\tphenomenon", {}),
        ("a.txt", "sentence_good\tsentence_bad\tUID", {"text_column": "sentence_bad,sentence_good"}),
        ("a.csv", "ndiyo,hapana,aina", {"text_column": "ndiyo,hapana"}),
        ("a.csv", "sentence1,sentence2,label", {"task": "minimal-pairs"}),
    ],
)
def test_minimal_pairs_are_read_whole_under_their_usual_names(name, header, given, tiny):
    separator = next(mark for mark in ";\t," if mark in header)
    write(Path(name), header + "\n" + PAIRS.to_csv(sep=separator, header=False, index=False))
    rows = api.likelihood(model=tiny("gpt2"), data=name, **given)
    assert table("pairs", "minimal-pairs")[["good", "bad"]].equals(PAIRS[["good", "bad"]])
    assert set(rows["column"]) == {"", header.split(separator)[2]}


def test_a_linguists_mark_does_not_give_the_bad_sentence_away(tiny):
    marked = ["*" + PAIRS["bad"][0], "?? " + PAIRS["bad"][1], "The dog *wait here.", "#2 * 2"]
    api.likelihood(model=tiny("gpt2"), data=pd.DataFrame({"good": [*GOOD[:3], "#1 * 2"], "bad": marked}))
    assert table("pairs", "minimal-pairs")["bad"].tolist() == [*PAIRS["bad"][:3], "#2 * 2"]


def test_other_tables_are_no_minimal_pairs(tiny):
    labelled = pd.DataFrame({"text": GOOD, "acceptable": "yes", "unacceptable": "no"})
    assert set(api.likelihood(model=tiny("gpt2"), data=labelled)["task"]) == {"likelihood"}
    PAIRS[["good", "bad"]].to_csv("nli.tsv", sep="\t", header=False, index=False)
    with pytest.raises(ProbestoreError, match="holds pairs of texts"):
        api.likelihood(model=tiny("gpt2"), data="nli.tsv", columns="premise,hypothesis")
    for name in ("swa", "hau", "other_pairs"):
        write(Path("mixed", f"{name}.csv"), PAIRS.to_csv(index=False))
    assert api.likelihood(model=tiny("gpt2"), data="mixed", language="swa")["n"][0] == 12


def test_a_folder_of_phenomena_is_one_corpus_and_other_uses_of_pairs_name_their_remedy(tiny):
    for name, rows in PAIRS.groupby("phenomenon"):
        records = [{"sentence_good": row.good, "sentence_bad": row.bad} for row in rows.itertuples()]
        write(Path("sets", f"{name}.jsonl"), "\n".join(map(json.dumps, records)))
    printed = invoke("likelihood", "--model", tiny("gpt2"), "--data", "sets", "--language", "eng")
    assert "subject" in invoke(*shlex.split(printed.partition("By category: probestore ")[2].splitlines()[0]))
    assert api.results("minimal-pairs", metric="accuracy")[["language", "n"]].to_numpy().tolist() == [["eng", 12]]
    with pytest.raises(ProbestoreError, match=r"holds minimal pairs\. Score them with `probestore likelihood`"):
        api.extract(model=tiny(), data="sets")
    with pytest.raises(ProbestoreError, match=r"holds pairs of texts\. Choose the one"):
        api.likelihood(model=tiny("gpt2"), data=pd.DataFrame({"premise": GOOD, "hypothesis": GOOD[::-1]}))
    with pytest.raises(ProbestoreError, match="holds no minimal pairs"):
        api.likelihood(model=tiny("gpt2"), task="minimal-pairs")


def test_models_of_one_kind_are_tested_and_a_masked_one_never_meets_a_causal_one(tiny):
    models = [tiny("gpt2"), masked_model(), tiny("llama")]
    flags = [part for model in models for part in ("--model", model)]
    printed = invoke("likelihood", *flags, "--language", "swa", "--max-test-sentences", 8)
    tested = invoke(*shlex.split(printed.partition("Paired tests: probestore ")[2].splitlines()[0]))
    assert "llama" in tested and "masked" not in tested
    test = api.compare("likelihood", ["gpt2", "llama"], language="swa")
    bits = table("sentences", language="swa").groupby("model")[["bits", "bytes"]].sum()
    assert test["difference"].item() == pytest.approx(
        (bits["bits"]["gpt2"] - bits["bits"]["llama"]) / bits["bytes"]["gpt2"]
    )
    with pytest.raises(ProbestoreError, match="pseudo-likelihood cannot be compared"):
        api.compare("likelihood", ["gpt2", "masked"])
    tested = pd.read_csv(api.report().parent / "data/comparisons.csv")
    across_models = tested[tested["model"] != tested["other_model"]]
    assert {*across_models["model"], *across_models["other_model"]} == {"gpt2", "llama"}
    assert "masked" not in set(tested["model"])  # It is not tested against the n-gram either.


@pytest.mark.slow
def test_run_scores_a_series_on_both_tasks_and_its_study_file_repeats_it():
    run_folder("run", [0, 10], architecture="gpt2")
    PAIRS.to_csv("eng.csv", index=False)
    corpora = [
        {"data": "sample", "languages": ["swa"], "tasks": ["likelihood"]},
        {"data": "eng.csv", "tasks": ["minimal-pairs"]},
    ]
    page = api.run(model="run", corpora=corpora)
    for heading in ("By training step", "Parity by language", "By category", "Kneser-Ney 6-gram"):
        assert heading in page.read_text("utf-8")
    assert api.info().empty and api.compare("likelihood", language="swa")["step"].item() == 10
    for study in page.parent.glob("data/*.toml"):
        api.run(study, store="again", out="other")
    for task in ("likelihood", "minimal-pairs"):
        pd.testing.assert_frame_equal(api.results(task, store="again"), api.results(task))


def test_ntrex_is_parallel_and_marks_its_documents():
    documents = real("ntrex/DOCUMENT_IDS.tsv").read_text().split()
    tables = read_corpus("ntrex", languages=["English", "sw"])
    assert list(tables) == [("eng", "test"), ("swa", "test")]
    for rows in tables.values():
        assert rows["document"].tolist() == documents and rows["id"].equals(tables["eng", "test"]["id"])
