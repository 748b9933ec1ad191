"""A file gives the words and labels that were meant, or stops with advice that then works."""

import bz2
import gzip
import json
import lzma
import zipfile

import datasets
import pandas as pd
import pytest
from cases import advised, expected, folder, in_lines, labelled, lines, lists, refusal, rows
from made import read_corpus, said, write

from probestore import ProbestoreError, api
from probestore.extract.corpora import text_files as text_files

NER, POS, PENN = expected(ner="ner"), expected(pos="upos"), expected(pos="penn")
TAGGED = rows("{word}\t{ner}")
JSON_LINES = "".join(
    json.dumps({"tokens": w, "ner_tags": t}) + "\n" for w, t in zip(lists("word"), lists("ner"), strict=True)
)
FRAME = pd.DataFrame({"tokens": lists("word"), "ner_tags": lists("ner")})
PLUS = "# global.columns = ID FORM UPOS PARSEME:MWE CONLL:NER\n"


def nested(text):
    return text.replace("Bello\tI-PER\tO", "Bello\tI-PER\tB-PER")


PLAUSIBLE = {
    "GermEval": ({"test.tsv": nested(rows("{n}\t{word}\t{ner}\tO", "#\tsource\t[{s}]\t\n"))}, NER),
    "numbered sentences": ({"test.txt": rows("{s}\t{word}\t{ner}")}, NER),
    "numbered sentences, no gaps": ({"test.txt": rows("{s}\t{word}\t{ner}", after="")}, NER),
    "a stray blank line": ({"test.txt": rows("{n}\t{word}\t{ner}").replace("\n2\treached", "\n\n2\treached")}, NER),
    "quoted by R": ({"test.tsv": rows('{n}\t"{word}"\t"{ner}"')}, NER),
    "Label Studio": ({"test.conll": "-DOCSTART- -X- O\n" + rows("{word} -X- _ {ner}")}, NER),
    "MultiCoNER": ({"test.conll": rows("{word} _ _ {ner}", "# id a{s} domain=test\n")}, NER),
    "Universal NER": ({"test.iob2": rows("{n}\t{word}\t{ner}\t-\t-").replace("LOC\t-\t-", "LOC\t-\tname")}, NER),
    "a column of languages": ({"test.txt": rows("{word}\tlang{s}\t{ner}")}, NER),
    "CoNLL-2003": ({"test.txt": rows("{word} {penn} I-NP {ner}")}, expected(pos="penn", ner="ner")),
    "CoNLL-2000": ({"test.txt": rows("{word} {penn} B-NP")}, PENN),
    "lemma and UPOS": ({"test.txt": rows("{word}\t{lemma}\t{upos}")}, POS),
    "tags and features": ({"test.txt": rows("{word}\t{penn}\tCase={n}")}, PENN),
    "a header": ({"test.txt": "word\tlemma\tpos\n" + rows("{word}\t{lemma}\t{penn}")}, PENN),
    "SADiLaR": ({"test.txt": rows("{word}\t{penn}", "<LINE# 000{s}>\n", "")}, PENN),
    "CoNLL-U Plus": ({"test.conllu": PLUS + rows("{n}\t{word}\t{upos}\t*\t{ner}")}, expected(pos="upos", ner="ner")),
    "NeuroX": ({"test.word": lines("word"), "test.label": lines("upos")}, POS),
    "Brown": ({"test.txt": in_lines("{word}/{penn}")}, PENN),
    "two tags on a word": ({"test.txt": in_lines("{word}/{penn}/{ner}")}, expected(pos="penn", ner="ner")),
    "tags after _": ({"test.txt": in_lines("{word}_{penn}")}, PENN),
    "heads and relations": ({"test.txt": rows("{word}\t{penn}\t{n}\tnsubj")}, PENN),
    "a title as wide as a row": ({"test.txt": "Second draft\n\n" + rows("{word}\t{penn}")}, PENN),
    "a title that a spreadsheet padded": ({"test.txt": "Second draft\t\n\t\n" + rows("{word}\t{penn}")}, PENN),
    "beside a script": ({"test.txt": TAGGED, "train.sbatch": "srun train\n", "jobs/dev.R": "x <- 1\n"}, NER),
    "words in a sheet": ({"test.csv": "word,tag\n" + rows("{word},{ner}")}, NER),
    "lists from pandas": ({"test.csv": FRAME.to_csv()}, NER),
    "lists from NumPy": ({"test.csv": FRAME.to_csv(index=False).replace("', '", "' '")}, NER),
    "lists as JSON": ({"test.tsv": FRAME.map(json.dumps).to_csv(sep="\t", index=False)}, NER),
}
ONLY_TEST = "has no train split, so a probe has nothing to learn from. `--folds 5` cross-validates a probing task."


def warnings_in(told):
    """Each without the corpus and language that it starts with."""
    return [line.split(maxsplit=3)[-1] for line in told.splitlines() if "Warning" in line]


@pytest.mark.parametrize("case", PLAUSIBLE)
def test_one_plausible_reading_needs_no_flag(case, tmp_path, capsys):
    files, right = PLAUSIBLE[case]
    assert labelled(read_corpus(folder(tmp_path, files))["hau", "test"]) == right
    told = capsys.readouterr().err
    assert warnings_in(told) == [ONLY_TEST]
    assert "(3 sentences, 11 words)" in told


UNCLEAR = {
    "a lemma": ("test.txt", rows("{word}\t{lemma}\t{penn}"), PENN),
    "OntoNotes": ("test.conll", rows("story 0 {n} {word} {upos} *"), POS),
    "two tag sets": ("test.txt", rows("{word}\t{penn}\tN{n}"), PENN),
    "gold and predicted": ("test.txt", rows("{word} {ner} B-LOC"), NER),
    "no blank lines": ("test.txt", rows("s{s}\t{word}\t{penn}", after=""), PENN),
    "the tag first": ("test.bio", rows("{ner}\t{word}"), NER),
    "mostly O first": ("test.bio", rows("O\t{word}"), NER | {"ner": ["O"] * 11}),
    "a Penn tag first": ("test.txt", rows("{penn}\t{word}"), PENN),
    "an id first": ("test.txt", rows("t{s}.{n}\t{word}\t{upos}"), POS),
    "CoNLL-2009": ("test.txt", rows("{n}\t{word}\t{lemma}\t{penn}\t0\tnsubj", after=""), PENN),
    "semicolons": ("test.txt", rows("{word};{upos}"), POS),
    "a sheet with no header": ("test.csv", rows("{word},{ner}"), NER),
}


@pytest.mark.parametrize("case", UNCLEAR)
def test_an_unclear_file_shows_its_rows_and_flags_that_work(case, tmp_path):
    name, text, right = UNCLEAR[case]
    message = refusal(data := folder(tmp_path, {name: text}))
    assert " | Traders" in message or "Traders | " in message
    assert labelled(read_corpus(data, **advised(message, "columns"))["hau", "test"]) == right


def test_declared_columns(tmp_path):
    data = folder(tmp_path, {"test.conll": rows("story{s}\t0\t{word}\t{upos}\t").replace("NOUN\t", "NOUN\tPlur")})
    table = read_corpus(data, columns="Document,_,word,pos,Number")["hau", "test"]
    assert labelled(table) == POS
    assert table["document"].tolist() == [f"story{s + 1}" for s in POS["sentence"]]
    assert table["Number"].tolist() == ["Plur" if tag == "NOUN" else "" for tag in POS["pos"]]
    data = folder(tmp_path, {"test.conll": rows("{n} {word} {upos} x")})
    assert "it has 4 columns, and --columns names 2" in refusal(data, columns="word,pos")
    for wrong, message in (("word,word", "a name of its own"), ("pos,ner", "`word` or `text`")):
        assert message in refusal(data, columns=wrong)


def test_senteval_is_declared_by_flag_or_in_a_study(tmp_path, tiny):
    splits = ["tr"] * 8 + ["va"] * 2 + ["te"] * 2
    text = "".join(f"{split}\t{('PAST', 'PRES')[n % 2]}\tDrum {n} sounds .\n" for n, split in enumerate(splits))
    data = folder(tmp_path, {"tense.txt": text})
    found = read_corpus(data, **advised(refusal(data), "columns"))
    assert {split: len(table) for (_, split), table in found.items()} == {"train": 8, "dev": 2, "test": 2}
    assert labelled(found["hau", "dev"]) == {
        "sentence": [0, 1],
        "text": ["Drum 8 sounds .", "Drum 9 sounds ."],
        "topic": ["PAST", "PRES"],
    }
    flags = ["extract", "--dry-run", "--data", data, "--model", tiny(), "--columns", "split,tense,text"]
    assert "no task reads tense; --task takes the name of any column" in said(*flags)
    assert "topic (from tense) has 2 labels" in said(*flags, "--label-column", "tense")
    write(
        tmp_path / "study.toml", 'data = "hau"\ncolumns = ["split", "tense", "text"]\ntasks = "tense"\n[task.tense]\n'
    )
    assert api.extract(models=tiny(), dry_run=True)["rows"].tolist()[::2] == [8, 2, 2]


@pytest.mark.parametrize("name", ["test.txt", "test.jsonl"])
def test_another_outside_tag_is_named_and_can_be_declared(name, tmp_path):
    text = TAGGED.replace("\tO", "\tOUT") if name == "test.txt" else JSON_LINES.replace('"O"', '"OUT"')
    message = refusal(data := folder(tmp_path, {name: text}))
    assert "'OUT' is not an entity tag" in message
    assert labelled(read_corpus(data, **advised(message, "outside-tag"))["hau", "test"]) == NER


def test_a_column_that_no_task_uses_neither_warns_nor_stops(tmp_path, capsys):
    for name, text in {
        "test.txt": rows("{word} {upos} {ner}").replace("I-PER", "oops"),
        "test.jsonl": json.dumps({"tokens": ["Kano"], "upos": ["X"], "ner_tags": []}),
        "test.csv": "sentence_id,word,pos,gloss,gloss\n1,Kano,X,City,\n1,Jos,X,city,\n",
    }.items():
        assert "pos" in read_corpus(folder(tmp_path / name, {name: text}), tasks="pos")["hau", "test"]
    data = folder(tmp_path, {"test.txt": rows("{word}\t{lemma}\t{penn}\t{ner}")})
    assert labelled(read_corpus(data, tasks="ner")["hau", "test"]) == NER
    assert set(warnings_in(capsys.readouterr().err)) == {ONLY_TEST}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("test.conllu", rows("{n}\t_\t_\t{upos}\t_\t_\t0\tdep\t_\t_"), "its words are `_`"),
        ("test.txt", rows("{n} {upos}"), "its words are numbers"),
        ("test.txt", rows("story {upos}"), "every word is 'story'"),
        ("test.jsonl", json.dumps({"tokens": ["Kano\tX"], "upos": ["X"]}), "has a tab"),
        ("test.csv", "text,label\n" + rows("{s}{n},{upos}"), "its sentences are numbers"),
        ("test.jsonl", json.dumps({"text": "To Kano", "label": [[3, 7, "LOC"]]}), "Character spans"),
        ("test.csv", "text,label\nTo Kano,\"[['a'], ['b']]\"\n", "nested lists"),
        ("test.csv", "tokens,tags\n['a' ... 'z'],['O' ... 'O']\n", "line 2: .* is not a whole list"),
        ("test.txt", TAGGED + "<note 1>\n", "line 15"),
        ("test.conllu", rows("{n}\t{word}\t_\tX" + "\t_" * 6, "1-9\tx" + "\t_" * 8 + "\n"), "lacks its word 5"),
    ],
    ids=range(10),
)
def test_what_cannot_be_the_text_stops_the_run(name, text, cause, tmp_path):
    with pytest.raises(ProbestoreError, match=cause):
        read_corpus(folder(tmp_path, {name: text}))


def test_advice_on_sentence_ends_and_on_further_conllu_columns_works(tmp_path):
    assert "Put an empty row after each" in refusal(
        folder(tmp_path, {"test.csv": "word,tag\n" + rows("{word},{ner}", after="")})
    )
    assert (
        labelled(
            read_corpus(folder(tmp_path, {"test.csv": "word,tag\n" + rows("{word},{ner}", after=",\n")}))["hau", "test"]
        )
        == NER
    )
    text = rows("{n}\t{word}\t{upos}").replace("1\tAmina", "1-2\tAminaBello\t_\n1\tAmina")
    line = refusal(folder(tmp_path / "plus", {"test.conllu": text})).split("`")[1]
    assert labelled(read_corpus(folder(tmp_path / "plus", {"test.conllu": f"{line}\n{text}"}))["hau", "test"]) == POS


def test_quotation_marks_merge_no_rows(tmp_path):
    texts = ['"We set out early, she said.', "It rains.", "Drums sounded.", 'I like it."', "They left."]
    text = "text\tlabel\n" + "".join(f"{own}\t{('past', 'present')[n % 2]}\n" for n, own in enumerate(texts))
    assert read_corpus(folder(tmp_path, {"test.tsv": text}))["hau", "test"]["text"].tolist() == texts
    words = ['"', "Come", "in", '"', "Drums", "sound"]
    text = "sentence_id\tword\tpos\n" + "".join(f"{n // 4}\t{word}\tT{n}\n" for n, word in enumerate(words))
    assert read_corpus(folder(tmp_path, {"test.tsv": text}))["hau", "test"]["text"].tolist() == words
    message = refusal(data := folder(tmp_path, {"test.tsv": 'text\tlabel\n"One\ta\ntwo"\tb\n'}))
    assert "--literal-quotes if they are rows, or --no-literal-quotes" in message
    assert read_corpus(data, literal_quotes=True)["hau", "test"]["text"].tolist() == ['"One', 'two"']
    assert read_corpus(data, literal_quotes=False)["hau", "test"]["text"].tolist() == ["One\ta\ntwo"]


@pytest.mark.parametrize(
    "names",
    [("eng.train", "eng.testa", "eng.testb"), ("wnut17train.conll", "emerging.dev.conll", "emerging.test.annotated")],
)
def test_files_are_found_by_the_split_in_their_name(names, tmp_path, capsys):
    files = {name: TAGGED * (3 - at) for at, name in enumerate(names)}
    others = {"train.py": "", "README.md": "", "extra.txt": TAGGED, "old/test.txt": TAGGED, "cached_test_bert": "\0"}
    found = read_corpus(folder(tmp_path, files | others))
    assert {split: len(table) for (_, split), table in found.items()} == {"train": 33, "dev": 22, "test": 11}
    told = capsys.readouterr().err
    assert f"dev from {names[1]} (6 sentences, 22 words)" in told
    assert "left out: README.md, cached_test_bert, train.py" in told
    assert "Warning: hau: left out extra.txt, old/." in told


def test_shards_are_one_file(tmp_path, capsys):
    data = folder(tmp_path, {f"{split}-00000-of-00001.jsonl": JSON_LINES for split in ("validation", "test")})
    for number in range(2):
        datasets.Dataset.from_pandas(FRAME[2 * number : 2 * number + 2]).to_parquet(
            data / f"train-0000{number}-of-00002.parquet"
        )
    assert [labelled(table) for table in read_corpus(data).values()] == [NER] * 3
    (data / "train-00001-of-00002.parquet").unlink()
    read_corpus(data)
    assert "is one of 2 shards, but its folder gives 1" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "text"), [("test.conll", TAGGED), ("test.jsonl", JSON_LINES), ("test.csv", FRAME.to_csv())], ids=range(3)
)
@pytest.mark.parametrize(("ending", "library"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files(name, text, ending, library, tmp_path):
    packed, path = library.compress(text.encode()), write(tmp_path / "hau" / f"{name}.{ending}", "")
    path.write_bytes(packed)
    assert labelled(read_corpus("hau")["hau", "test"]) == NER
    path.write_bytes(packed[:-9])
    assert "cannot be read" in refusal("hau")


def test_an_archive_is_read_whole_or_not_at_all_and_the_limit_holds_unpacked(tmp_path, monkeypatch):
    (tmp_path / "hau").mkdir()
    for members in (1, 2):
        with zipfile.ZipFile(tmp_path / "hau" / "test.txt.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for number in range(members):
                archive.writestr(f"{number}.txt", TAGGED * 100)
        if members == 1:
            with monkeypatch.context() as patch:
                patch.setattr(text_files, "MAX_FILE_BYTES", 5000)
                assert "over the limit" in refusal("hau")
            assert len(read_corpus("hau")["hau", "test"]) == 1100
    assert "Unpack it" in refusal("hau")


@pytest.mark.parametrize("command", [["extract"], ["extract", "--dry-run"], ["audit"]], ids=" ".join)
def test_commands_say_what_was_read(command, tmp_path, tiny):
    data = folder(tmp_path, {"test.txt": rows("{n} {word} {upos} _"), "LICENSE": ""})
    assert (
        "Read hau:\n"
        "  hau: test from test.txt (3 sentences, 11 words)\n"
        "  columns 1 index, 2 word, 3 pos, 4 unused, guessed (--columns overrides this)\n"
        "  pos has 4 labels: PROPN 4, NOUN 3, VERB 3, PUNCT 1\n"
        "  first sentence: Traders/NOUN reached/VERB Kano/PROPN ./PUNCT\n"
        "  left out: LICENSE\n"
    ) in said(*command, "--data", data, "--model", tiny())


def test_names_that_only_seem_to_give_a_split_change_nothing(tmp_path):
    many = "".join(f"w{n} NOUN\nx VERB\n\n" for n in range(20))
    for place, files in enumerate([{"test1.txt": many}, {"corpus.txt": many, "train.txt.gz": "", "test.notes": ""}]):
        assert [split for _, split in read_corpus(folder(tmp_path / str(place), files))] == ["train", "dev", "test"]
    found = read_corpus(
        folder(
            tmp_path, {"train.txt": many, "train2.txt": "", "dev.txt": TAGGED.replace("\tO", "\tX"), "test.txt": many}
        ),
        tasks="language",
    )
    assert len(found["hau", "train"]) == 20


def test_a_named_column_of_words_is_words_if_they_are_tagged(tmp_path):
    data = folder(tmp_path, {"test.csv": "word,label\n" + rows("{word},{ner}")})
    assert labelled(read_corpus(data, text_column="word")["hau", "test"]) == NER
    assert len(read_corpus(data, text_column="word", tasks="topic")["hau", "test"]["sentence"].unique()) == 11
    commas = folder(tmp_path / "commas", {"test.txt": rows("{word},{ner}")})
    assert labelled(read_corpus(commas, columns="word,ner")["hau", "test"]) == NER


def test_a_folder_with_several_languages_splits(tmp_path):
    data = folder(
        tmp_path,
        {f"{language}.{split}": TAGGED for language in ("esp", "ned") for split in ("train", "testa", "testb")},
    )
    assert list(read_corpus(data, languages="ned")) == [("ned", "train"), ("ned", "dev"), ("ned", "test")]


@pytest.mark.parametrize("settings", [{}, {"columns": "word,pos,_"}])
def test_a_first_sentence_and_a_first_hash_are_words_whatever_the_last_column(settings, tmp_path):
    text = "Part NOUN part\n\n# SYM #\n\n" + rows("{word} {upos} {lemma}") * 2
    assert read_corpus(folder(tmp_path, {"test.txt": text}), **settings)["hau", "test"]["text"][:2].tolist() == [
        "Part",
        "#",
    ]


TOPICS = {"sentence": [0, 1], "text": ["Drums woke Jos, again", "Amina writes"], "topic": ["a", "b"]}


@pytest.mark.parametrize(
    "text",
    [
        'sentence,form,label\n"Drums woke Jos, again",woke,a\nAmina writes,writes,b\n',
        'text,label,words\n"Drums woke Jos, again",a,4\nAmina writes,b,2\n',
        'text,label,tags\n"Drums woke Jos, again",a,"[x, y]"\nAmina writes,b,[z]\n',
        "text,label,tokens\n\"Drums woke Jos, again\",a,\"['drum', 'jos']\"\nAmina writes,b,[]\n",
    ],
    ids=range(4),
)
def test_a_spare_column_is_not_the_text(text, tmp_path):
    assert labelled(read_corpus(folder(tmp_path, {"test.csv": text}))["hau", "test"]) == TOPICS


@pytest.mark.parametrize(
    ("name", "text", "flags"),
    [
        ("test.csv", 'tweet,label\n"Drums woke Jos, again",a\nAmina writes,b\n', ["columns", "text-column"]),
        ("test.tsv", "x\ta\t\tDrums woke Jos, again\nx\tb\t*\tAmina writes\n", ["columns"]),
        ("test.txt", "__label__a Drums woke Jos, again\n__label__b Amina writes\n", ["columns"]),
    ],
    ids=["another header", "CoLA", "fastText"],
)
def test_advice_on_tables_of_texts_works(name, text, flags, tmp_path):
    message = refusal(data := folder(tmp_path, {name: text}))
    for flag in flags:
        table = read_corpus(data, **advised(message, flag))["hau", "test"]
        assert labelled(table.replace("__label__", "", regex=True)) == TOPICS


def test_a_first_row_that_could_be_a_header_or_data_is_pointed_out(tmp_path, capsys):
    text = "What the caller said,mood\n" + "Go on,a\nNot now,b\n" * 12
    read_corpus(folder(tmp_path, {"test.csv": text}), columns="text,label")
    assert "If that is a header, delete it" in capsys.readouterr().err


def test_types_with_no_prefix_can_be_probed_as_classes(tmp_path):
    message = refusal(data := folder(tmp_path, {"test.txt": TAGGED.replace("B-", "").replace("I-", "")}))
    table = read_corpus(data, label_column=advised(message, "label-column")["label_column"].rstrip("."))["hau", "test"]
    assert set(table["pos"]) == {"O", "LOC", "PER"}


def test_a_word_whose_number_is_a_spreadsheet_error_is_no_comment(tmp_path):
    data = folder(tmp_path, {"test.txt": rows("{n}\t{word}\t{ner}").replace("1", "#DIV/0!", 1)})
    (table,) = read_corpus(data, **advised(refusal(data), "columns")).values()
    assert labelled(table) == expected(ner="ner")
