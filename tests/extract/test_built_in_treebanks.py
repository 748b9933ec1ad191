"""`--data ud:NAME`, from a local mirror."""

import shutil
from pathlib import Path

import pytest
from made import read_corpus, real, write
from servers import mirroring

from probestore import ProbestoreError
from probestore.core.resources.known_corpora import TREEBANKS, get_download_address, read_checksums
from probestore.core.settings.study_loading import load_study
from probestore.extract.corpora.loading import load_corpora


@pytest.mark.slow
def test_treebanks_are_downloaded_once_checked_and_credited(tmp_path, monkeypatch):
    mirror = shutil.copytree(real("ud/UD_Bambara-CRB"), tmp_path / "mirror/ud/UD_Bambara-CRB").parents[1]
    write(mirror / "ud/UD_Amharic-ATT/am_att-ud-test.conllu", "# altered\n")
    with mirroring(mirror, tmp_path / "cache", monkeypatch):
        (split,), missing = load_corpora(load_study(None, {"data": "UD:ud_bambara-crb, Zaar", "tasks": "tree"}))
        with pytest.raises(ProbestoreError, match="did not match its checksum"):
            read_corpus("ud:Amharic-ATT")
    assert (split.corpus, split.language, split.name, len(split.table)) == ("ud", "bam", "test", 13_823)
    assert split.credit == "UD Bambara-CRB (Aplonova and Tyers; CC BY-SA 4.0)"
    assert list(missing) == [("ud", "say")]
    assert read_corpus("ud:Bambara-CRB", tasks="tree")["bam", "test"].equals(split.table)


def test_each_is_pinned_and_has_its_checksums():
    files = [treebank.file(split) for treebank in TREEBANKS for split in treebank.splits]
    assert [name for name in files if name not in read_checksums()] == ["ud/UD_English-EWT/en_ewt-ud-train.conllu"]
    assert get_download_address("ud/UD_Wolof-WTB/wo_wtb-ud-dev.conllu") == (
        "https://raw.githubusercontent.com/UniversalDependencies/UD_Wolof-WTB/"
        "575a3ab64619a91de9950f01afb7c9f2d8cd28c4/wo_wtb-ud-dev.conllu"
    )


def test_the_built_in_study_names_the_african_ones_and_flags_narrow_it():
    (corpus,) = load_study("african-grammar", {}).chosen_corpora()
    assert (corpus.name, corpus.languages) == ("ud", ["wol", "amh", "bam", "hau", "say"])
    real("ud/UD_Amharic-ATT")
    splits, _ = load_corpora(load_study("african-grammar", {"language": "Amharic"}))
    assert [(split.language, [task.name for task in split.tasks]) for split in splits] == [
        ("amh", ["tree", "relation", "morphology"])
    ]


def test_another_treebank_is_read_from_its_folder_and_a_folder_can_still_be_called_ud():
    with pytest.raises(ProbestoreError, match=r"'Yoruba-YTB' is not built in.*give --data its folder"):
        read_corpus("ud:Yoruba-YTB")
    write(Path("ud/yor/test.txt"), "Ọmọ\tNOUN\nsùn\tVERB\n")
    assert list(read_corpus("ud")) == [("yor", "test")]
