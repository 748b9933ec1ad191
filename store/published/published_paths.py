"""`PublishedPath`: a path within a store at an address, which the rest of the store takes for a `pathlib.Path`.

It has only those methods of `Path` that reading a store needs. It is no subclass, since pathlib's own classes cannot
carry state before Python 3.12, and it has no `__fspath__`, so that it can never name a file of this machine.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from probestore.store.published.publication import Publication


@dataclass(frozen=True)
class PublishedPath:
    """A file or a folder of a publication. `parts` are the names that lead to it from the store's own folder."""

    publication: Publication
    parts: tuple[str, ...] = ()

    @property
    def inner(self) -> str:
        """The path within the store, as `Publication` takes it."""
        return "/".join(self.parts)

    def __str__(self) -> str:
        return "/".join([self.publication.address, *self.parts])

    def __repr__(self) -> str:
        return repr(str(self))

    def __lt__(self, other: "PublishedPath") -> bool:
        return self.parts < other.parts

    def joinpath(self, *names: str) -> "PublishedPath":
        return PublishedPath(self.publication, (*self.parts, *"/".join(names).split("/")))

    def __truediv__(self, name: str) -> "PublishedPath":
        return self.joinpath(name)

    @property
    def name(self) -> str:
        return self.parts[-1] if self.parts else ""

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> "PublishedPath":
        return PublishedPath(self.publication, self.parts[:-1])

    @property
    def parents(self) -> list["PublishedPath"]:
        return [PublishedPath(self.publication, self.parts[:depth]) for depth in reversed(range(len(self.parts)))]

    def relative_to(self, other: "PublishedPath") -> PurePosixPath:
        return PurePosixPath(self.inner).relative_to(other.inner)

    def resolve(self) -> "PublishedPath":
        return self

    def is_dir(self) -> bool:
        return bool(self.publication.list_folder(self.inner))

    def exists(self) -> bool:
        return self.publication.get_size(self.inner) is not None or self.is_dir()

    def read_bytes(self) -> bytes:
        return self.publication.read(self.inner)

    def glob(self, pattern: str) -> Iterator["PublishedPath"]:
        """Yield what matches a pattern such as `vectors/c/*/*/0`."""
        first, _, rest = pattern.partition("/")
        for name in self.publication.list_folder(self.inner):
            if PurePosixPath(name).match(first):
                yield from (self / name).glob(rest) if rest else [self / name]
