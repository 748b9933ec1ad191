"""The flags that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    latex = "latex"


Many = list[str] | None
Store = Annotated[Path, Option("--store", help="The store's folder.")]
Study = Annotated[str | None, Option("--study", help="A TOML file or a built-in study. Default: ./study.toml.")]
Tasks = Annotated[Many, Option("--task", help="pos, ner, topic, language, …; repeat for several.")]
Task = Annotated[str, Option("--task", help="pos, ner, topic, language, …")]
Data = Annotated[str | None, Option("--data", help="A built-in corpus, hf:owner/name, a folder or a file.")]
Corpus = Annotated[str | None, Option("--corpus", help="The corpus's name in the store.")]
Models = Annotated[Many, Option("--model", help="A hub id, short name, folder, NAME=PATH or openai:NAME; repeatable.")]
Languages = Annotated[Many, Option("--language", help="A code or a name; repeatable.")]
Splits = Annotated[Many, Option("--split", help="train, dev or test; repeatable.")]
Poolings = Annotated[Many, Option("--pooling", help="first, last, mean or first-piece; repeatable.")]
Layers = Annotated[str | None, Option("--layers", help="Such as 0,4,8-12. Layer 0 is the embedding output.")]
Device = Annotated[str | None, Option("--device", help="auto (default), cpu, mps, cuda or cuda:N.")]
Precision = Annotated[str | None, Option("--precision", help="auto (default), fp32, bf16 or fp16.")]
MostTrain = Annotated[int | None, Option("--max-train-sentences", help="Keep a seeded sample of train.")]
TextColumn = Annotated[str | None, Option("--text-column", help="A table's column of text.")]
LabelColumn = Annotated[str | None, Option("--label-column", help="The labels' column; in CoNLL, its number.")]
Encoding = Annotated[str | None, Option("--encoding", help="Of the input files. Default: utf-8.")]
Normalise = Annotated[bool | None, Option("--normalise/--no-normalise", help="Turn the text into Unicode NFC.")]
Twin = Annotated[bool | None, Option("--twin/--no-twin", help="Add a re-initialised model. Default: for NER.")]
Trust = Annotated[bool | None, Option("--trust-remote-code", help="Let a model run its own code.")]
Seeds = Annotated[int | None, Option("--seeds", help="How many seeds to average. Default: 3.")]
Probe = Annotated[str | None, Option("--probe", help="mlp (default) or linear.")]
Groups = Annotated[Many, Option("--group", help="A group of languages to cluster, such as bantu; repeatable.")]
Of = Annotated[str | None, Option("--of", help="The task behind transfer, mdl or pooling. Default: pos.")]
Pivot = Annotated[str | None, Option("--pivot", help="The language to retrieve from. Default: English.")]
UmapLayers = Annotated[str | None, Option("--umap-layers", help="Layers to project: all (default), none, or 0,6,12.")]
Workers = Annotated[int | None, Option("--workers", help="Local Dask workers. Default: what CPUs and memory allow.")]
Scheduler = Annotated[str | None, Option("--scheduler", help="A running Dask scheduler's address.")]
Seed = Annotated[int | None, Option("--seed", help="Default: 0.")]
Output = Annotated[Format, Option("--format", case_sensitive=False, help="csv and json hold every row.")]
Out = Annotated[Path, Option("--out", help="The folder to write to.")]
