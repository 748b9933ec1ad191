"""A damaged file of any format gives rows or one clear error, and no word vanishes unannounced."""

import gzip
import json
import os
import random
import shutil

import pandas as pd
import pytest
from cases import in_lines, lines, lists, rows
from made import read_corpus

from probestore import ProbestoreError

pytestmark = pytest.mark.slow

ROUNDS = int(os.environ.get("PROBESTORE_MUTATIONS", "20"))
WORDS = [word for words in lists("word") for word in words if word != "."]
FRAME = pd.DataFrame({"tokens": lists("word"), "ner_tags": lists("ner")})
TEXTS = pd.DataFrame({"text": map(" ".join, lists("word")), "label": ["trade", "arts", "arts"]})
SECOND_TEXTS = ["Someone went somewhere", "Someone is an author", "It was loud"]
CONLLU = rows("{n}\t{word}\t_\t{upos}\t_\t_\t0\tdep\t_\tSpaceAfter=No", "# sent_id = {s}\n")


# The first file is the one that is damaged.
FORMATS = {
    "columns": ({"test.txt": rows("{word} {ner}")}, {}),
    "wide columns": ({"test.conll": rows("{n}\t{word}\t{upos}\t_\t{ner}", "# id {s}\n")}, {}),
    "declared": ({"test.txt": rows("d\t{s}\t{word}\t{penn}")}, {"columns": "document,sentence,word,pos"}),
    "conllu": ({"test.conllu": CONLLU.replace("1\tAmina", "1-2\tAB" + "\t_" * 8 + "\n1\tAmina")}, {}),
    "conllu plus": ({"test.conllup": "# global.columns = ID FORM UPOS\n" + rows("{n}\t{word}\t{upos}")}, {}),
    "pair": ({"test.word": lines("word"), "test.label": lines("upos")}, {}),
    "slashes": ({"test.txt": in_lines("{word}/{penn}")}, {}),
    "lines": ({"test.txt": lines("word")}, {}),
    "csv": ({"test.csv": TEXTS.to_csv(index=False)}, {}),
    "tsv": ({"test.tsv": TEXTS.to_csv(index=False, sep="\t")}, {}),
    "declared table": ({"test.csv": TEXTS.to_csv(index=False, header=False)}, {"columns": "text,topic"}),
    "pairs": ({"test.csv": TEXTS.rename(columns={"text": "premise"}).assign(hypothesis=SECOND_TEXTS).to_csv()}, {}),
    "joined labels": ({"test.csv": TEXTS.assign(label=["trade#arts", "arts", "trade"]).to_csv(index=False)}, {}),
    "a column for each label": ({"test.csv": TEXTS[["text"]].assign(a=[0, 1, 1], b=1, c=0).to_csv(index=False)}, {}),
    "objects": ({"test.jsonl": "".join(json.dumps({"data": {"text": text}}) + "\n" for text in TEXTS["text"])}, {}),
    "word rows": ({"test.tsv": "sentence_id\tword\tpos\n" + rows("{s}\t{word}\t{upos}", after="")}, {}),
    "word sheet": ({"test.csv": "word,tag\n" + rows("{word},{ner}")}, {}),
    "lists": ({"test.csv": FRAME.to_csv(index=False)}, {}),
    "json lines": ({"test.jsonl": FRAME.to_json(orient="records", lines=True)}, {}),
    "json": ({"test.json": json.dumps(TEXTS.to_dict("records"), indent=1)}, {}),
    "shards": (
        {
            f"test-0000{n}-of-00002.jsonl": FRAME[2 * n : 2 * n + 2].to_json(orient="records", lines=True)
            for n in (0, 1)
        },
        {},
    ),
    "gzip": ({"test.txt.gz": gzip.compress(rows("{word} {ner}").encode(), mtime=0)}, {}),
    "parquet": ({"test.parquet": FRAME.to_parquet(compression=None)}, {}),
    "xlsx": ({"test.xlsx": None}, {}),
}
INSERTS = [*'\t \n\r",;|#_-/[]{}:=<>1\\\x00\xa0\u2028²', "\n\n", "null", "[[1]]", "1-2\t", "\ufeff"]


def mutated(data, chance):
    for _ in range(chance.choice([1, 1, 2, 3])):
        at, own = chance.randrange(len(data) + 1), data.splitlines(keepends=True) or [b""]
        line, kind = chance.randrange(len(own)), chance.randrange(7)
        insert = chance.choice(INSERTS).encode()
        data = [
            data[:at] + insert + data[at:],
            data[:at] + insert + data[at + 1 :],
            data[:at] + data[at + chance.randint(1, 4) :],
            data[:at],
            b"".join(own[:line] + own[line + 1 :]),
            b"".join(own[: line + 1] + own[line:]),
            b"".join([*own[:line], insert, *own[line:]]),
        ][kind]
    return data


def is_accounted_for(word, damaged, tables, told):
    if word in told.replace("first sentence", "\0").partition("\0")[0] or any(
        word in cell for table in tables for cell in table.astype(str).to_numpy().ravel()
    ):
        return True
    # A comment, or a column that is skipped, is announced as such and not word by word.
    own = [line for line in damaged.splitlines() if word in line]
    is_comment = all(line.lstrip().startswith("#") for line in own) and ("comments" in told or "CoNLL-U" in told)
    return is_comment or any(sign in told for sign in ("is skipped", "nodes, skipped", "…)"))


@pytest.mark.parametrize("name", FORMATS)
def test_rows_or_one_clear_error(name, tmp_path, capsys):
    files, settings = FORMATS[name]
    TEXTS.to_excel(tmp_path / "sheet.xlsx", index=False) if name == "xlsx" else None
    clean = {
        file: (tmp_path / "sheet.xlsx").read_bytes()
        if data is None
        else data.encode()
        if isinstance(data, str)
        else data
        for file, data in files.items()
    }
    first, chance = next(iter(clean)), random.Random(name)
    for attempt in range(ROUNDS):
        damaged = mutated(clean[first], chance) if attempt else clean[first]
        shutil.rmtree("hau", ignore_errors=True)
        (tmp_path / "hau").mkdir()
        for file, data in (clean | {first: damaged}).items():
            (tmp_path / "hau" / file).write_bytes(data)
        capsys.readouterr()
        try:
            tables = list(read_corpus("hau", **settings).values())
        except ProbestoreError as error:
            assert attempt and "hau" in str(error), damaged
            continue
        text, told = damaged.decode(errors="replace"), capsys.readouterr().err
        present = [word for word in WORDS if (word in text and f"\\{word}" not in text) or not attempt]
        assert [word for word in present if not is_accounted_for(word, text, tables, told)] == [], (damaged, told)
