"""`copy --to ADDRESS`: publish part of a store at an address, or add it to what is published there.

The part is first copied without its vectors into a temporary store, the *staging* store, on top of the files of any
earlier upload. So an upload checks names, hides paths and joins two stores exactly as a copy to a folder does. The
staging store's files are then packed, with the vectors straight from the source. `store/published/` has the format.

A *group* is the vectors of one model on one split, and a *shard* is the file of one layer for one block of its rows.
A `path` that is text is a path within a store.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from probestore.common.errors import DamageError, ProbestoreError, join_names
from probestore.common.messages import progress, say, size_in_words
from probestore.store import files, items
from probestore.store.maintenance.copying import copy_part, explaining_removals, refuse_inside
from probestore.store.maintenance.parts import StorePart
from probestore.store.published.bundles import HEAD, METADATA_SUFFIX, PACKS, TASK_LIST, Span, hash_content
from probestore.store.published.packing import Packer, choose_pack_bytes
from probestore.store.published.publication import Publication, decode_bundle
from probestore.store.published.transport import Transport, connect
from probestore.store.results import result_folders
from probestore.store.results.result import SCORES
from probestore.store.vectors import groups, shards, writer
from probestore.store.vectors.groups import METADATA, Group

# What may stand beside a publication, such as the description of a repository on the hub. None is ever touched.
_HARMLESS_STEMS = ("readme", "license", "licence", "citation")
_MAX_SMALL_TABLE_BYTES = 2**14  # A result's table up to this size goes into the index, as its description does.


def upload(part: StorePart, address: str) -> None:
    """Send what the address lacks of this part, and then show it to readers in one step."""
    if address.startswith("file://"):
        refuse_inside(part.source, Path(address.removeprefix("file://")).expanduser())
    transport = connect(address)
    transport.prepare_for_upload()
    earlier_head = transport.read(HEAD)
    if earlier_head is None:
        _refuse_other_files(transport)
    with files.temporary_folder() as folder:
        packer = Packer(transport, folder)
        staging = part.source.with_path(folder / "store")
        spans: dict[str, Span] = {}  # Where each large file lies that needs no sending.
        if earlier_head is not None:
            earlier = Publication(transport, decode_bundle(earlier_head, transport, HEAD))
            spans = _stage_earlier_upload(earlier, part.source.path, staging.path, packer)
        copy_part(replace(part, layers=[]), staging, address)
        new_shards = _add_layers(part, staging.path, lambda path: path in spans and packer.holds(spans[path]))
        _write_summaries(staging.path)

        def read_staged(path: str) -> bytes:
            return files.read_bytes(staging.path / path)

        paths = files.list_files(staging.path)
        large_tables = {path: hash_content(read_staged(path)) for path in paths if _is_large(staging.path, path)}
        new_tables = [
            path for path in large_tables if path not in spans or spans[path].content_hash != large_tables[path]
        ]
        shard_bytes = sum(group.shard_bytes(block) for group, _, block in new_shards.values())
        table_bytes = sum(files.size_of(staging.path / path) for path in new_tables)
        with explaining_removals(part), progress("Uploading", shard_bytes + table_bytes) as advance:
            contents = _counting(new_shards, partial(_read_shard, part.source.path, new_shards), advance)
            spans |= packer.pack(contents, choose_pack_bytes(shard_bytes))
            packed_tables = packer.pack(_counting(new_tables, read_staged, advance), choose_pack_bytes(table_bytes))
        for path, span in packed_tables.items():
            spans[path] = span._replace(content_hash=large_tables[path])
        small_files = [path for path in paths if path not in large_tables]
        kept_spans = {path: span for path, span in spans.items() if path in large_tables or _is_shard(path)}
        packer.publish(small_files, read_staged, kept_spans, earlier_head)
    if packer.sent_bytes:
        say(f"Sent {size_in_words(packer.sent_bytes)}. Commands that read can now take --store {address}")
    else:
        say(f"{address} has all of this already.")


def _refuse_other_files(transport: Transport) -> None:
    """Raise if an address with no publication holds anything but the packs of an interrupted upload."""
    others = []
    for name in transport.list_top_names():
        if name != PACKS and not files.is_clutter(name) and name.partition(".")[0].casefold() not in _HARMLESS_STEMS:
            others.append(name)
    if others:
        raise ProbestoreError(
            f"{transport.address} holds files that `copy` did not upload ({join_names(sorted(others), 3)}). Give --to "
            "a new or empty address, such as a folder below that one."
        )


def _is_shard(path: str) -> bool:
    return path.startswith("vectors/") and not path.endswith(METADATA)


def _is_large(root: Path, path: str) -> bool:
    """Return whether a file stays out of the index.

    A table of text always does, since few queries read it. A table of scores never does, since one query reads all.
    """
    if not path.endswith(".parquet") or path.endswith(f"/{SCORES}.parquet"):
        return False
    return path.startswith("items/") or files.size_of(root / path) > _MAX_SMALL_TABLE_BYTES


def _stage_earlier_upload(
    earlier: Publication, source_root: Path, staging_root: Path, packer: Packer
) -> dict[str, Span]:
    """Write all of a publication but its vectors into the staging store, and return where its large files lie.

    A table is not downloaded if the source has the same. One that the address has lost is sent again if the source has
    it, and is otherwise left out.
    """
    spans = {}
    to_download = []
    for path in earlier.list_files():
        span = earlier.find_span(path)
        if span is None:
            files.write_atomically(staging_root / path, earlier.read(path))
            continue
        if _is_shard(path) or packer.holds(span):
            spans[path] = span
        if _is_shard(path):
            continue
        in_source = None if files.is_published(source_root) else files.read_if_there(source_root / path)
        if in_source and hash_content(in_source) == span.content_hash:
            files.write_atomically(staging_root / path, in_source)
        elif path in spans:
            to_download.append(path)
    earlier.fetch_ahead(to_download)
    for path in to_download:
        files.write_atomically(staging_root / path, earlier.read(path))
    return spans


def _add_layers(
    part: StorePart, staging_root: Path, is_sent: Callable[[str], bool]
) -> dict[str, tuple[Group, int, int]]:
    """Add the part's layers to the staged descriptions of its groups.

    Return the shards that are still to be sent, by path: each as the source's group, a layer and a block.
    """
    new_shards = {}
    for group in part.groups:
        layers = part.layers_of(group)
        staged = groups.read_group(group.path(staging_root))
        if not layers or staged is None:
            continue
        if staged.block_rows != group.block_rows:
            raise ProbestoreError(f"The address has {group.describe()} in other blocks. Copy to another address.")
        planned = writer.plan_group(staged, replace(group, settings=staged.settings, temporary=False), layers)
        groups.write_group(planned.path(staging_root) / METADATA, planned)
        for layer in sorted(layers):
            for block in group.blocks:
                path = planned.shard(Path(), planned.layers.index(layer), block).as_posix()
                if not is_sent(path):
                    new_shards[path] = (group, layer, block)
    return new_shards


def _read_shard(root: Path, new_shards: Mapping[str, tuple[Group, int, int]], path: str) -> bytes:
    """Return a shard's content, after checking it."""
    from probestore.store.vectors import arrays  # Zarr takes long to import.

    group, layer, block = new_shards[path]
    return b"".join(shards.encode_shard(group, arrays.read_block(root, group, layer, block)))


def _counting(
    paths: Iterable[str], read: Callable[[str], bytes], advance: Callable[[float], None]
) -> Iterator[tuple[str, bytes]]:
    """Yield each path with its content, and move a progress bar on by its size."""
    for path in paths:
        content = read(path)
        yield path, content
        advance(len(content))


def _write_summaries(root: Path) -> None:
    """Write the files that spare a reader from fetching every table of text, and a result of every task."""
    files.write_atomically(root / TASK_LIST, json.dumps(result_folders.tasks(root)).encode())
    for table in items.all_tables(root):
        with suppress(DamageError):  # It was damaged at the address, and the source lacks it.
            metadata = json.dumps(asdict(items.read_metadata(table.path)))
            files.write_atomically(table.path.parent / (table.path.name + METADATA_SUFFIX), metadata.encode())
