"""`Publication`: reads the files of a store at an address, fetching only what is asked for, and nothing twice.

It stays at the state in which it was opened, since a later upload changes no pack. `bundles.py` explains packs, bundles
and spans. A `path` is a path within the store, with forward slashes.
"""

import tempfile
import threading
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import IO, Any

from probestore.common.errors import AddressError
from probestore.store.hashing import stays_inside
from probestore.store.published.bundles import HEAD, Bundle, Span
from probestore.store.published.transport import Transport, connect

_MARKER = "probestore.json"
# A query that has needed this many bundles of one pack is going through the whole store, and gets the rest at once.
_BUNDLES_ONE_BY_ONE = 6
_BUNDLES_IN_MEMORY = 512
_BYTES_WORTH_A_REQUEST = (
    2**17
)  # Fetching this many unwanted bytes between two wanted files is as quick as asking twice.
_MAX_REQUEST_BYTES = 2**25


def open_publication(transport: Transport) -> "Publication | None":
    """Open the store at an address, or return None if there is none.

    That may also be a store's plain folder which another program uploaded. Each of its files then counts as a pack.
    """
    head = transport.read(HEAD)
    if head is not None:
        return Publication(transport, decode_bundle(head, transport, HEAD))
    if transport.read(_MARKER) is None:
        return None
    spans = {name: Span(name, 0, size) for name, size in transport.list_sizes().items() if stays_inside(name)}
    return Publication(transport, Bundle(spans=spans))


def decode_bundle(data: bytes, transport: Transport, file_name: str) -> Bundle:
    """Decode a bundle that was read from the file `file_name`, or raise."""
    bundle = Bundle.decode(data)
    if bundle is None:
        raise AddressError(
            f"{transport.address}/{file_name} is missing or damaged, or probestore did not write it. Copy the store "
            "to a new address."
        )
    return bundle


class Publication:
    """The files of the store whose index starts with the bundle `head`. Several threads can share it."""

    def __init__(self, transport: Transport, head: Bundle) -> None:
        self.address = transport.address
        self._transport = transport
        self._head = head
        self._lock = threading.Lock()
        self._cache_offsets: dict[Span, int] = {}  # Where in `_cache` each fetched span is.
        self._bundles_fetched: Counter[str] = Counter()  # By pack.
        self._decode = lru_cache(_BUNDLES_IN_MEMORY)(self._read_bundle)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle no credential. A Dask worker connects with those of its own environment."""
        return _reopen, (self.address, self._head)

    # Finding files.

    def _find_bundle(self, path: str) -> Bundle:
        """Return the bundle that covers a path."""
        bundle = self._head
        parts = path.split("/")
        for depth in range(1, len(parts) + 1):
            span = bundle.children.get("/".join(parts[:depth]))
            if span:
                bundle = self._load_child(bundle, span)
        return bundle

    def _load_child(self, parent: Bundle, span: Span) -> Bundle:
        if span not in self._cache_offsets:
            self._bundles_fetched[span.pack] += 1
            if self._bundles_fetched[span.pack] > _BUNDLES_ONE_BY_ONE:
                self._fetch_together(sibling for sibling in parent.children.values() if sibling.pack == span.pack)
        return self._decode(span)

    def _read_bundle(self, span: Span) -> Bundle:
        try:
            data = self._read_span(span)
        except FileNotFoundError:  # This must not pass for a file that the store lacks.
            data = b""
        return decode_bundle(data, self._transport, span.pack)

    def list_folder(self, path: str) -> dict[str, bool]:
        """Return the names in a folder, each with whether it is a folder. It is empty if there is no such folder."""
        return self._find_bundle(path).listings.get(path, {})

    def list_files(self, folder: str = "") -> Iterator[str]:
        """Yield the path of each file at any depth in a folder."""
        for name, is_folder in sorted(self.list_folder(folder).items()):
            path = f"{folder}/{name}".lstrip("/")
            if is_folder:
                yield from self.list_files(path)
            else:
                yield path

    def find_span(self, path: str) -> Span | None:
        """Return where a large file lies, or None for any other path."""
        return self._find_bundle(path).spans.get(path)

    def get_size(self, path: str) -> int | None:
        """Return a file's size in bytes, or None if it does not exist."""
        bundle = self._find_bundle(path)
        if path in bundle.contents:
            return len(bundle.contents[path])
        return bundle.spans[path].size if path in bundle.spans else None

    # Reading files. A missing one raises `FileNotFoundError`.

    def read(self, path: str) -> bytes:
        bundle = self._find_bundle(path)
        if path in bundle.contents:
            return bundle.contents[path]
        if path in bundle.spans:
            return self._read_span(bundle.spans[path])
        raise FileNotFoundError(path)

    def read_ranges(self, path: str, ranges: Sequence[tuple[int, int]], max_gap: int) -> list[bytes]:
        """Return parts of a large file, each given as (start, stop). Those within `max_gap` bytes share a request."""
        file = self.find_span(path)
        if file is None:
            raise FileNotFoundError(path)
        spans = [Span(file.pack, file.offset + start, stop - start) for start, stop in ranges]
        fetched = {}
        for run in _group_neighbours(spans, max_gap):
            fetched.update(self._fetch_run(run))
        return [fetched[span] for span in spans]

    def fetch_ahead(self, paths: Iterable[str]) -> None:
        """Fetch files that are about to be read, with one request for all that lie close together."""
        self._fetch_together(filter(None, map(self.find_span, paths)))

    def _fetch_together(self, spans: Iterable[Span]) -> None:
        missing = [span for span in spans if span not in self._cache_offsets]
        for run in _group_neighbours(missing, _BYTES_WORTH_A_REQUEST):
            if len(run) == 1:
                continue
            try:
                self._keep(self._fetch_run(run))
            except FileNotFoundError:  # Reading each file will then report its loss.
                continue

    def _fetch_run(self, run: Sequence[Span]) -> dict[Span, bytes]:
        """Fetch some sorted spans of one pack with one request."""
        start = run[0].offset
        data = self._transport.read_range(run[0].pack, start, max(span.stop for span in run))
        return {span: data[span.offset - start : span.stop - start] for span in run}

    # What has been fetched waits in a temporary file, so that memory does not grow with the store.

    @cached_property
    def _cache(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def _keep(self, fetched: dict[Span, bytes]) -> None:
        with self._lock:
            for span, data in fetched.items():
                offset = self._cache.seek(0, 2)
                self._cache.write(data)
                self._cache_offsets[span] = offset

    def _read_span(self, span: Span) -> bytes:
        if span not in self._cache_offsets:
            self._keep(self._fetch_run([span]))
        with self._lock:
            self._cache.seek(self._cache_offsets[span])
            return self._cache.read(span.size)


def _reopen(address: str, head: Bundle) -> Publication:
    return Publication(connect(address), head)


def _group_neighbours(spans: Iterable[Span], max_gap: int) -> list[list[Span]]:
    """Sort spans into runs, each of one pack and with at most `max_gap` bytes between one span and the next."""
    runs: list[list[Span]] = []
    for span in sorted(set(spans)):
        run = runs[-1] if runs else []
        is_near = run and span.pack == run[-1].pack and span.offset - run[-1].stop <= max_gap
        if is_near and span.stop - run[0].offset <= _MAX_REQUEST_BYTES:
            run.append(span)
        else:
            runs.append([span])
    return runs
