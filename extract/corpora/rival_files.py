"""Refuse two files that hold the same split of one language, and give the glob that reads only one of them.

A *piece* is the text of one file, or the part of it that has one language and split.
"""

import shlex
from collections.abc import Sequence
from pathlib import Path

from probestore.common import globs
from probestore.common.errors import ProbestoreError
from probestore.extract.corpora.pieces import Piece


def refuse_rival_files(pieces: Sequence[Piece], data: str) -> None:
    """Raise if two of a corpus's files hold the same split. `data` is the folder or glob that the user gave."""
    pieces_by_place: dict[tuple[str, str | None], list[Piece]] = {}
    for piece in pieces:
        if piece.paths:
            pieces_by_place.setdefault((piece.language, piece.split), []).append(piece)
    clashes = [rivals for rivals in pieces_by_place.values() if len({piece.paths for piece in rivals}) > 1]
    if not clashes:
        return

    # The advice keeps the file with the most filled columns, since a test split often comes with and without labels.
    dropped_paths: set[Path] = set()
    for rivals in clashes:
        rivals.sort(key=_count_filled_columns, reverse=True)
        for piece in rivals[1:]:
            dropped_paths.update(piece.paths)
    all_paths: set[Path] = set()
    for piece in pieces:
        all_paths.update(piece.paths)
    folder = globs.find_fixed_part(Path(data).expanduser())
    pattern = globs.format_pattern(folder, sorted(all_paths - dropped_paths))
    kept, dropped, *_ = clashes[0]
    raise ProbestoreError(
        f"{kept.origin} and {dropped.origin} both hold {kept.language}'s {kept.split or 'whole'} split. Choose with a "
        f"glob: --data {shlex.quote(pattern)} takes the first."
    )


def _count_filled_columns(piece: Piece) -> int:
    return sum(int((table != "").any().sum()) for table in piece.parsed.tables)
