"""Where a corpus can be read in two ways, the user's word wins or the run stops, with advice that keeps every row."""

import json
import re
from itertools import product
from pathlib import Path

import pandas as pd
import pytest
from cases import advised, expected, folder, labelled, lines, lists, refusal, rows
from made import read_corpus, said, write

TEXTS = ["The goat ate the maize", "Our team lost the match", "Rain filled the dam", "The keeper saved a goal"]
SWAHILI = ["Mbuzi alikula mahindi", "Timu yetu ilishindwa", "Mvua ilijaza bwawa", "Kipa aliokoa goli"]
LABELS = ["farm", "sport", "farm", "sport"]
TABLE = pd.DataFrame({"text": TEXTS, "label": LABELS})
RIGHT = {"sentence": [0, 1, 2, 3], "text": TEXTS, "topic": LABELS}
TAGGED = rows("{word}\t{ner}")
NER = expected(ner="ner")


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


def only_table(data, **settings):
    (table,) = read_corpus(data, **settings).values()
    return table


def sizes(data, **settings):
    return {place: len(table) for place, table in read_corpus(data, **settings).items()}


# Objects


@pytest.mark.parametrize(("name", "codes"), [("text", ("eng", "swa")), ("translation", ("en", "sw"))])
@pytest.mark.parametrize("ending", ["jsonl", "csv", "parquet", "frame"])
def test_an_object_keyed_by_language_is_translations(name, codes, ending):
    frame = pd.DataFrame({name: [dict(zip(codes, pair, strict=True)) for pair in zip(TEXTS, SWAHILI, strict=True)]})
    Path("salt").mkdir()
    frame.to_json("salt/test.jsonl", orient="records", lines=True) if ending == "jsonl" else None
    frame.to_csv("salt/test.csv", index=False) if ending == "csv" else None
    frame.to_parquet("salt/test.parquet") if ending == "parquet" else None
    for settings in ({}, {"text_column": name}):
        tables = read_corpus({"test": frame} if ending == "frame" else "salt", **settings)
        english, swahili = (tables[code, "test"] for code in codes)
        assert (list(english["text"]), list(swahili["text"])) == (TEXTS, SWAHILI)
        assert list(english["id"]) == list(swahili["id"]) and english["id"].is_unique


def test_a_remark_beside_the_languages_of_an_object(tmp_path):
    records = [{"text": {"eng": a, "swa": b, "remarks": "ok"}} for a, b in zip(TEXTS, SWAHILI, strict=True)]
    tables = read_corpus(write(tmp_path / "test.jsonl", json_lines(records)))
    assert {language: list(table["text"]) for (language, _), table in tables.items()} == {"eng": TEXTS, "swa": SWAHILI}


def test_label_studio_needs_no_flag(tmp_path):
    export = [
        {"id": n, "data": {"text": text}, "annotations": [{"result": [{"value": {"choices": [label]}}]}]}
        for n, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True))
    ]
    data = folder(tmp_path, {"test.json": json.dumps(export, indent=2)})
    for settings in ({}, {"text_column": "data"}, {"text_column": "data.text"}):
        assert labelled(only_table(data, **settings)) == RIGHT


def test_label_studios_answers_are_never_lost_silently(tmp_path):
    answers = [{"result": [{"value": {"choices": [label]}}]} for label in LABELS[:2]]
    data = folder(tmp_path, {"test.json": json.dumps([{"data": {"text": TEXTS[0]}, "annotations": answers}])})
    assert "Export one answer for each text" in refusal(data)


@pytest.mark.parametrize(
    "wrap",
    [lambda text: {"body": {"raw": text}}, lambda text: [{"role": "user", "content": text}]],
    ids=["object", "chat"],
)
def test_advice_reaches_into_an_object(wrap, tmp_path):
    records = [{"item": wrap(text), "label": label} for text, label in zip(TEXTS, LABELS, strict=True)]
    data = folder(tmp_path, {"test.jsonl": json_lines(records)})
    assert labelled(only_table(data, **advised(refusal(data), "text-column"))) == RIGHT


def test_an_object_is_never_text(tmp_path):
    turns = [{"role": "user", "content": TEXTS[0]}, {"role": "assistant", "content": TEXTS[1]}]
    data = folder(tmp_path, {"test.jsonl": json_lines([{"messages": turns, "label": "farm"}] * 3)})
    assert "--text-column" not in refusal(data) and "Export a row for each text" in refusal(data)
    assert "holds 2 texts" in refusal(data, text_column="messages")

    folder(tmp_path, {"test.jsonl": json_lines([{"text": TEXTS[0]}, {"text": {"raw": TEXTS[1]}}])})
    assert "row 2: 'text' holds an object" in refusal(data)


def test_half_an_emoji_is_replaced(tmp_path):
    data = folder(tmp_path, {"test.jsonl": '{"text": "Mun ci wasa \\ud83d", "label": "\\ud83d\\ude00"}\n'})
    assert labelled(only_table(data)) == {"sentence": [0], "text": ["Mun ci wasa \ufffd"], "topic": ["😀"]}


# Languages and splits


@pytest.mark.parametrize("name", ["ner", "pos", "NER", "POS", "wic"])
def test_a_folder_named_after_a_task_is_no_language(name, capsys):
    write(Path(name, "test.txt"), TAGGED)
    assert labelled(read_corpus(name, language="hau")["hau", "test"]) == NER
    assert list(read_corpus(name)) == [("und", "test")]
    assert "--language names it" in capsys.readouterr().err


def test_folders_of_tasks_are_chosen_among():
    for name in ("ner", "pos"):
        write(Path("hausa", name, "test.txt"), TAGGED)
    assert labelled(only_table(**advised(refusal("hausa"), "data"))) == NER


def test_the_declared_language_beats_a_folders_name(tmp_path, capsys):
    assert list(read_corpus(folder(tmp_path, {"test.txt": TAGGED}), language="swa")) == [("swa", "test")]
    assert "The folder hau is read as swa" in capsys.readouterr().err


def test_a_folder_and_a_column_that_disagree_on_the_language():
    for language in ("eng", "swa"):
        write(Path("news", language, "test.csv"), csv(TABLE.assign(language="swa")))
    for settings in ({}, {"language": "eng"}):
        message = refusal("news", **settings)
        assert "is eng by the name of its folder or file, but swa by its column" in message
        assert labelled(read_corpus("news", **settings, **advised(message, "skip-columns"))["eng", "test"]) == RIGHT
    assert list(read_corpus("news/eng", language="swa")) == [("swa", "test")]
    write(Path("news/eng/test.csv"), csv(TABLE.assign(language="en")))
    assert len(read_corpus("news")) == 2, "two codes for one language agree"


def test_a_name_and_a_column_that_disagree_on_the_split(tmp_path):
    data = folder(tmp_path, {"test.csv": csv(TABLE.assign(split=["train", "train", "dev", "test"]))})
    message = refusal(data)
    assert "row 1 ('The goat ate the maize') is train by its column 'split', but test by the file's name" in message
    assert labelled(only_table(data, **advised(message, "skip-columns"))) == RIGHT
    assert sizes(data / "test.csv") == {("hau", "train"): 2, ("hau", "dev"): 1, ("hau", "test"): 1}


@pytest.mark.parametrize(("other", "split"), [("test", "dev"), ("dev", "test")])
def test_eval_is_the_split_that_is_missing(other, split, tmp_path):
    files = {"farm_training.csv": TABLE[:1], f"farm_{other}.csv": TABLE[1:2], "farm_eval.csv": TABLE[2:]}
    tables = read_corpus(folder(tmp_path, {name: csv(frame) for name, frame in files.items()}))
    assert list(tables["hau", split]["text"]) == TEXTS[2:]


def test_a_row_with_no_split_is_named(tmp_path):
    text = csv(TABLE.assign(split=["train", "train", "dev", "test"])) + "Checked,4,\n"
    assert "row 5 ('Checked') has no split" in refusal(write(tmp_path / "all.csv", text), language="hau")


@pytest.mark.parametrize(
    ("columns", "last_row", "told"),
    [
        ({"text": TEXTS, "label": [1.5, 2, 3, 4]}, "TOTAL,10.5", "row 5 ('TOTAL')"),
        ({"text": TEXTS, "anger": [1, 1, 0, 0], "fear": [0, 1, 0, 1], "joy": [0, 0, 1, 1]}, "Sum,2,2,2", "row 5"),
        ({"sentence1": TEXTS, "sentence2": SWAHILI, "score": [1.5, 2, 3, 4]}, "Jumla,,10.5", "such as row 5"),
    ],
)
def test_a_row_of_totals_or_half_a_pair_is_left_out(columns, last_row, told, tmp_path, capsys):
    text = csv(pd.DataFrame(columns))
    clean = only_table(folder(tmp_path, {"test.csv": text}))
    assert only_table(folder(tmp_path, {"test.csv": f"{text}{last_row}\n"})).equals(clean)
    assert told in capsys.readouterr().err


def test_total_can_be_a_word_of_a_lexicon(tmp_path):
    words = ["good", "awful", "plain", "total"]
    assert list(only_table(folder(tmp_path, {"test.csv": csv(TABLE.assign(text=words))}))["text"]) == words


# Files and sheets


def test_a_glob_chooses_between_two_files_of_a_split(tmp_path):
    files = {"hau_train.csv": TABLE[:3], "hau_test.csv": TABLE[3:][["text"]], "hau_test_with_labels.csv": TABLE[3:]}
    data = folder(tmp_path / "my [old] files", {name: csv(frame) for name, frame in files.items()})
    test = read_corpus(**advised(refusal(data), "data"))["hau", "test"]
    assert (list(test["text"]), list(test["topic"])) == (TEXTS[3:], LABELS[3:])
    assert sorted(path.name for path in data.iterdir()) == sorted(files)


def test_a_glob_reads_only_what_it_matches():
    for language in ("hau", "swa", "yor"):
        write(Path("news", language, "test.csv"), csv(TABLE))
        write(Path("news", language, "test.jsonl"), json_lines([{"text": "An older version", "label": "farm"}]))
    assert sizes("news/*/*.csv") == {(language, "test"): 4 for language in ("hau", "swa", "yor")}
    assert sizes("news/{hau,yor}/*.jsonl") == {("hau", "test"): 1, ("yor", "test"): 1}
    assert "No file matches" in refusal("news/*/*.tsv")


def workbook(**sheets):
    with pd.ExcelWriter("farm.xlsx") as book:
        for name, frame in sheets.items():
            frame.to_excel(book, sheet_name=name, index=False)
    return "farm.xlsx"


def test_sheets_are_splits_or_languages():
    notes = pd.DataFrame({"About": ["Collected in 2024"]})
    by_split = read_corpus(workbook(Readme=notes, Training=TABLE[:2], val=TABLE[2:3], TEST=TABLE[3:]), language="hau")
    assert {split: list(table["text"]) for (_, split), table in by_split.items()} == {
        "train": TEXTS[:2],
        "dev": TEXTS[2:3],
        "test": TEXTS[3:],
    }
    by_language = read_corpus(workbook(eng_test=TABLE, swa_test=TABLE.assign(text=SWAHILI)))
    assert [list(by_language[language, "test"]["text"]) for language in ("eng", "swa")] == [TEXTS, SWAHILI]


def test_a_chosen_sheet_keeps_its_language_and_a_faulty_one_is_named():
    data = workbook(Hausa=TABLE.assign(split="test"), Yoruba=TABLE.drop(columns="text"))
    assert list(read_corpus(data, sheet="hausa")) == [("Hausa", "test")]
    assert "sheet Yoruba" in refusal(data)


def test_other_sheets_are_chosen_among():
    data = workbook(**{"First draft": TABLE.assign(split="test"), "Final": TABLE[:2].assign(split="test")})
    assert labelled(only_table(data, language="hau", **advised(refusal(data), "sheet"))) == RIGHT
    assert len(only_table(data, language="hau", sheet="final")) == 2
    assert "It has: First draft, Final" in refusal(data, sheet="last")


# Columns


def test_declared_columns_replace_headers_that_differ():
    for code, texts in (("en", TEXTS), ("sw", SWAHILI)):
        frame = pd.DataFrame({f"{code}_review": texts, "sentiment": LABELS})
        write(Path("reviews", code, "test.tsv"), csv(frame, sep="\t"))
    for settings in ({}, {"text_column": "en_review"}):
        tables = read_corpus("reviews", **advised(refusal("reviews", **settings), "columns"))
        assert [labelled(tables[code, "test"]) for code in ("en", "sw")] == [RIGHT, RIGHT | {"text": SWAHILI}]


def test_ten_numbered_columns_of_texts_are_no_treebank(tmp_path):
    wide = pd.DataFrame({"index": range(4), **dict.fromkeys("abcdefg", "news")}).join(TABLE)
    assert labelled(only_table(folder(tmp_path, {"test.tsv": csv(wide, sep="\t")}))) == RIGHT


def test_more_declared_columns_than_the_file_has(tmp_path):
    data = folder(tmp_path, {"test.csv": csv(pd.concat([TABLE] * 2), header=False)})
    assert "it has 2 columns" in refusal(data, columns="text,second_text,label")


def test_a_header_in_a_text_file_is_kept_by_the_advice(tmp_path):
    frame = pd.DataFrame({"ID": range(4), "Tweet": TEXTS, "label": LABELS})
    data = folder(tmp_path, {"test.txt": csv(frame, sep="\t")})
    assert list(only_table(data, **advised(refusal(data), "text-column"))["topic"]) == LABELS


def test_two_columns_that_could_be_the_labels(tmp_path):
    media = ["radio", "radio", "paper", "paper"]
    data = folder(tmp_path, {"test.csv": csv(TABLE.assign(category=media))})
    choices = re.findall(r"--label-column (\w+)", refusal(data))
    assert [list(only_table(data, label_column=name)["topic"]) for name in choices] == [LABELS, media]
    folder(tmp_path, {"test.csv": csv(TABLE.assign(label=[0, 1, 0, 1], category=LABELS))})
    assert labelled(only_table(data)) == RIGHT, "numbers for the same classes are no other choice"


def test_two_columns_that_could_be_the_text(tmp_path):
    data = folder(tmp_path, {"test.csv": csv(TABLE.assign(sentence=SWAHILI))})
    choices = re.findall(r"--text-column (\w+)", refusal(data))
    assert [list(only_table(data, text_column=name)["text"]) for name in choices] == [TEXTS, SWAHILI]


def test_an_empty_column_of_text_is_not_an_empty_file(tmp_path):
    message = refusal(folder(tmp_path, {"test.csv": csv(TABLE.assign(text=""))}))
    assert "has 4 rows, but its column of text is empty" in message


def test_rejected_annotations_are_no_labels(tmp_path):
    wrong = TABLE.assign(label=LABELS[::-1], answer=["reject", "reject", "reject", "ignore"])
    data = folder(
        tmp_path, {"test.jsonl": json_lines(pd.concat([wrong, TABLE.assign(answer="accept")]).to_dict("records"))}
    )
    assert labelled(only_table(data, **advised(refusal(data), "keep-rows"))) == RIGHT
    assert "No row of" in refusal(data, keep_rows="answer=maybe")
    assert "has no column 'verdict'" in refusal(data, keep_rows="verdict=accept")


def test_character_spans_are_named(tmp_path):
    records = [{"text": TEXTS[0], "spans": [{"start": 4, "end": 8, "label": "ANIMAL"}]}]
    assert "Character spans are not read" in refusal(folder(tmp_path, {"test.jsonl": json_lines(records)}), task="ner")


# Words


@pytest.mark.parametrize(
    "files",
    [
        {"test.tsv": TAGGED.replace("\n", "\r\r\n")},
        {"test.csv": csv(pd.DataFrame({"text": lines("word").splitlines(), "label": lines("ner").splitlines()}))},
        {"test.txt": "Second draft\n" + TAGGED},
    ],
    ids=["doubled carriage returns", "tags in one cell", "a title with no blank line"],
)
def test_words_that_need_no_flag(files, tmp_path):
    assert labelled(only_table(folder(tmp_path, files), task="ner")) == NER


def test_a_label_that_is_constant_in_each_sentence_labels_sentences(tmp_path):
    data = folder(tmp_path, {"test.conll": rows("{n}\t{word}\tintent{s}\t{ner}", "# intent = intent{s}\n")})
    assert labelled(only_table(data)) == NER
    assert list(only_table(data, task="intent")["intent"]) == ["intent1", "intent2", "intent3"]


def test_spans_that_cover_every_word_are_not_taken_for_entities(tmp_path):
    data = folder(tmp_path, {"test.txt": rows("{word} B-{penn}")})
    message = refusal(data)
    table = only_table(data, **advised(message, "task"), **advised(message, "label-column"))
    assert list(table["pos"]) == [f"B-{tag}" for tag in expected(pos="penn")["pos"]]
    assert list(only_table(data, task="ner")["ner"]) == list(table["pos"])


def test_an_empty_word_is_named(tmp_path):
    data = folder(tmp_path, {"test.conll": rows("{n}\t{word}\t{ner}").replace("reached", "")})
    assert "line 2: column 2 is empty" in refusal(data)


def test_misc_does_not_overwrite_a_feature(tmp_path):
    data = folder(tmp_path, {"test.conllu": rows("{n}\t{word}\t_\t{upos}\t_\tCase=Nom\t_\t_\t_\tCase=Upper")})
    table = only_table(data, task="pos")
    assert (set(table["Case"]), set(table["Case_misc"])) == ({"Nom"}, {"Upper"})


@pytest.mark.parametrize(
    ("name", "text", "called"),
    [
        ("test.tsv", "#FORMAT=WebAnno TSV 3.3\n\n#Text=Kano grew\n1-1\t0-4\tKano\tLOC\n1-2\t5-9\tgrew\t_\n", "WebAnno"),
        ("test.txt", "T1\tLOC 0 4\tKano\nT2\tPER 9 14\tAmina\n", "brat"),
        ("test.txt", "(ROOT (S (NP Kano) (VP grew)))\n", "constituency trees"),
        ("test.txt", '<?xml version="1.0"?>\n<corpus><s>Kano grew</s></corpus>\n', "XML"),
        ("test.ods", "PK", "spreadsheet"),
    ],
)
def test_a_format_that_no_flag_reads_is_named_with_no_flag(name, text, called, tmp_path):
    message = refusal(folder(tmp_path, {name: text}) / name)
    assert called in message and "--" not in message.partition(name)[2]


def test_paradigms_are_forms_with_several_features(tmp_path):
    parts = product(("la", "soma", "lala"), {"ni": "SG", "tu": "PL"}.items(), {"na": "PRS", "li": "PST"}.items())
    forms = [(f"ku{stem}", who[0] + when[0] + stem, f"V;{when[1]};{who[1]}") for stem, who, when in parts]
    data = folder(tmp_path, {"test.tsv": "".join("\t".join(form) + "\n" for form in forms)})
    table = only_table(data, **advised(refusal(data), "columns"))
    assert list(table["text"]) == [form for _, form, _ in forms]
    assert [set(json.loads(label)) for label in table["topic"]] == [set(form[2].split(";")) for form in forms]


# Labels that are missing


@pytest.mark.parametrize("marker", [-1, -100])
def test_a_marker_among_tags_is_no_label(marker, tmp_path, capsys):
    tags = [[0, 1, marker, 2], [0, marker, 1, 0], [2, 1, 0]]
    records = [{"tokens": words, "pos_tags": own} for words, own in zip(lists("word"), tags, strict=True)]
    data = folder(tmp_path, {"test.jsonl": json_lines(records)})
    assert list(only_table(data)["pos"]) == ["0", "1", "", "2", "0", "", "1", "0", "2", "1", "0"]
    assert f"{marker} in pos means no label, for 2 items" in capsys.readouterr().err
    assert str(marker) in set(only_table(data, exact_labels=True)["pos"])


@pytest.mark.parametrize(
    ("others", "is_kept"),
    [
        (["farm", "sport", "farm"], False),
        ([0, 1, 2] * 10, False),
        ([0, 1, 2], True),
        ([0, 1, 1] * 10, True),
        ([1, 1, 1], True),
        ([-2, 2, 0], True),
        ([0.5, 2.25, 3], True),
        (list(range(30)), True),
        (["+1", "neutral", "mixed", "other"], True),
    ],
)
def test_minus_one_is_a_label_only_on_a_scale(others, is_kept, tmp_path):
    frame = pd.DataFrame({"text": TEXTS[0], "label": [*map(str, others), "-1"]})
    assert only_table(folder(tmp_path, {"test.csv": csv(frame)}))["topic"].iloc[-1] == ("-1" if is_kept else "")


def test_hidden_test_labels_are_told_before_a_model_runs(tmp_path, tiny):
    files = {"train.csv": TABLE.assign(label=[0, 1, 0, 1]), "test.csv": TABLE.assign(text=SWAHILI, label=-1)}
    data = folder(tmp_path, {name: csv(frame) for name, frame in files.items()})
    told = said("extract", "--data", data, "--model", tiny(), "--dry-run")
    assert "hau test has no topic labels" in told and "-1 in topic means no label, for 4 items" in told


# A quick trial


def test_dev_and_test_are_capped_with_translations_together():
    whole = read_corpus("sample", task="topic")
    capped = read_corpus("sample", task="topic", max_test_sentences=7)
    for (language, split), table in capped.items():
        assert len(table) == (len(whole[language, split]) if split == "train" else 7)
        assert list(table["id"]) == list(capped["eng", split]["id"])
        assert set(table["text"]) <= set(whole[language, split]["text"])
    alone = read_corpus("sample", task="topic", max_test_sentences=7, language="swa")
    assert alone["swa", "test"].equals(capped["swa", "test"])
    assert list(capped["swa", "test"]["id"]) != list(whole["swa", "test"]["id"][:7]), "a sample, and not the start"
