"""MkDocs hooks. The manual's links are written for the repository, and these make them hold on the site too."""

import os
import re
import shutil
import tomllib
from pathlib import Path
from typing import Any

from mkdocs.plugins import event_priority
from mkdocs.structure.files import File, Files

DOCS = Path(__file__).parent
REPOSITORY = DOCS.parent
_LINKED_FILE = re.compile(r"(?<=\]\()(?!https?:)[^)#\s]+")
_SHARED_ENTRY = re.compile(r"^( +)((?:\w+, )+\**\w+)\n((?:\1 +\S.*\n)+)", re.MULTILINE)


@event_priority(100)  # Before mkdocstrings looks.
def on_config(config: Any) -> None:
    """mkdocstrings looks for a folder named `probestore`, and here the repository itself is the package."""
    copied = REPOSITORY / ".site/source/probestore"
    shutil.rmtree(copied, ignore_errors=True)
    for package in tomllib.loads((REPOSITORY / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["packages"]:
        folders = package.split(".")[1:]
        copied.joinpath(*folders).mkdir(parents=True, exist_ok=True)
        for source in REPOSITORY.joinpath(*folders).glob("*.py"):
            text = _SHARED_ENTRY.sub(_one_entry_each, source.read_text("utf-8"))
            copied.joinpath(*folders, source.name).write_text(text, "utf-8")


def _one_entry_each(entry: re.Match[str]) -> str:
    """mkdocstrings would give all the names of an entry such as `study, store` the first one's type and default."""
    indent, names, description = entry.groups()
    return "".join(f"{indent}{name}\n{description}" for name in names.split(", "))


def on_files(files: Files, config: Any) -> Files:
    """Add the README, and each file outside docs/ that a page links to."""
    waiting = [REPOSITORY / "README.md", *DOCS.glob("*.md")]
    for path in waiting:
        if not path.is_relative_to(DOCS):
            files.append(File.generated(config, _on_the_site(path), abs_src_path=str(path)))
        links = _LINKED_FILE.findall(path.read_text("utf-8")) if path.suffix == ".md" else []
        for target in ((path.parent / link).resolve() for link in links):
            if target.is_file() and target not in waiting:
                waiting.append(target)
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    source = Path(page.file.abs_src_path)

    def moved(link: re.Match[str]) -> str:
        target = _on_the_site((source.parent / link[0]).resolve())
        return Path(os.path.relpath(target, Path(page.file.src_uri).parent)).as_posix()

    return _LINKED_FILE.sub(moved, markdown)


def _on_the_site(path: Path) -> str:
    return path.relative_to(DOCS if path.is_relative_to(DOCS) else REPOSITORY).as_posix()
