"""`Packer`: puts a store's files into packs, uploads those that the address lacks, and then publishes their index.

`bundles.py` explains packs, bundles and spans. The same files always give the same packs under the same names, so an
interrupted upload finds its earlier packs at the address, and skips them. A `path` is a path within the store.
"""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from probestore.common.errors import ProbestoreError
from probestore.store import files
from probestore.store.published.bundles import HEAD, PACKS, Bundle, Span, name_pack
from probestore.store.published.transport import Transport

# Small packs lose little when an upload is interrupted, and large ones keep the number of files down.
_MIN_PACK_BYTES = 2**20
_MAX_PACK_BYTES = 2**25
_USUAL_PACK_COUNT = 500
# By the store's top folders, the number of names in the path of each subfolder that gets a bundle. Those are the
# partitions, so that a query of one model and language fetches the index of no other.
_BUNDLE_DEPTHS = {"vectors": 4, "items": 3, "results": 6}


def choose_pack_bytes(total_bytes: int) -> int:
    """Return the size at which to close a pack, for files of this size in all."""
    power_of_two = 1 << (total_bytes // _USUAL_PACK_COUNT).bit_length()
    return min(max(power_of_two, _MIN_PACK_BYTES), _MAX_PACK_BYTES)


class Packer:
    """One upload. Packs wait in `folder`, on this machine, until there are enough to send.

    Attributes
    ----------
    sent_bytes
        The size of the packs that have been uploaded.
    """

    def __init__(self, transport: Transport, folder: Path) -> None:
        self.sent_bytes = 0
        self._transport = transport
        self._folder = folder
        self._pack_sizes = transport.list_sizes(PACKS)
        self._waiting: dict[str, Path] = {}

    def holds(self, span: Span) -> bool:
        """Return whether the address has the pack that a span of an earlier upload lies in."""
        return self._pack_sizes.get(span.pack, 0) >= span.stop

    def pack(self, contents: Iterable[tuple[str, bytes]], pack_bytes: int = _MAX_PACK_BYTES) -> dict[str, Span]:
        """Put files, given as (path, content), into packs of about `pack_bytes`. Return where each file lies."""
        spans: dict[str, Span] = {}
        pack = bytearray()
        places = {}
        for path, content in contents:
            places[path] = (len(pack), len(content))
            pack += content
            if len(pack) >= pack_bytes:
                spans |= self._close(pack, places)
                pack = bytearray()
                places = {}
        if places:
            spans |= self._close(pack, places)
        return spans

    def _close(self, pack: bytearray, places: Mapping[str, tuple[int, int]]) -> dict[str, Span]:
        """Queue a full pack unless the address has it. `places` has each of its files' offset and size."""
        name = name_pack(pack)
        if self._pack_sizes.get(name) != len(pack):
            self._queue(name, memoryview(pack))
            self._pack_sizes[name] = len(pack)
            if len(self._waiting) >= self._transport.files_at_once:
                self._send_waiting()
        return {path: Span(name, offset, size) for path, (offset, size) in places.items()}

    def _queue(self, name: str, content: bytes | memoryview) -> None:
        self._waiting[name] = self._folder / name
        files.write_atomically(self._folder / name, content)

    def _send_waiting(self) -> None:
        if self._waiting:
            self._transport.upload(self._waiting)
        for path in self._waiting.values():
            self.sent_bytes += files.size_of(path)
            files.delete(path)
        self._waiting = {}

    def publish(
        self, paths: Iterable[str], read: Callable[[str], bytes], spans: Mapping[str, Span], earlier_head: bytes | None
    ) -> None:
        """Upload the index, and last its head, which shows the upload to readers.

        Parameters
        ----------
        paths, read
            The small files, which go into the index itself, and a function that returns the content of one.
        spans
            Where the large files lie.
        earlier_head
            The head that this upload adds to, or None at a new address.
        """
        paths_by_folder: dict[str, list[str]] = {"": [], "results": []}
        for path in sorted([*paths, *spans]):
            paths_by_folder.setdefault(_find_bundle_folder(path), []).append(path)

        def build(folder: str, children: Mapping[str, Span]) -> bytes:
            bundle = Bundle(children=dict(children))
            for path in paths_by_folder[folder]:
                if path in spans:
                    bundle.spans[path] = spans[path]
                else:
                    bundle.contents[path] = read(path)
            return bundle.encode()

        # Bundles that one query reads together share a pack: those of vectors, or of one task's scores, and so on.
        folders_by_kind: dict[str, list[str]] = {}
        for folder in sorted(paths_by_folder.keys() - {"", "results"}):
            parts = folder.split("/")
            folders_by_kind.setdefault("/".join(parts[:3] if parts[0] == "results" else parts[:1]), []).append(folder)
        of_results: dict[str, Span] = {}
        of_store: dict[str, Span] = {}
        for kind, folders in folders_by_kind.items():
            children = of_results if kind.startswith("results/") else of_store
            children |= self.pack((folder, build(folder, {})) for folder in folders)
        of_store |= self.pack([("results", build("results", of_results))])
        self._send_waiting()
        self._replace_head(build("", of_store), earlier_head)

    def _replace_head(self, head: bytes, earlier_head: bytes | None) -> None:
        if self._transport.read(HEAD) != earlier_head:
            raise ProbestoreError(
                f"Another copy has changed {self._transport.address} meanwhile. Repeat the command, to add to that."
            )
        if head != earlier_head:
            self._queue(HEAD, head)
            self._send_waiting()


def _find_bundle_folder(path: str) -> str:
    """Return the folder whose bundle covers a file: its partition, or else its top folder, or else the store's."""
    *folders, _ = path.split("/")
    depth = _BUNDLE_DEPTHS.get(folders[0], 1) if folders else 0
    return "/".join(folders[: depth if len(folders) >= depth else 1])
