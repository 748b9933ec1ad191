"""Move bytes to and from an address such as `s3://bucket/study`, through fsspec.

A failure that may pass is tried again. Any other becomes an `AddressError` with one clear message, in which no
credential appears. A `name` is always a file's path below the address.
"""

import os
import re
import time
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from probestore.common.errors import AddressError, ProbestoreError, summarise_error
from probestore.common.messages import say

_SECONDS_BETWEEN_TRIES = (0.5, 2)  # The back ends retry some failures themselves, too.
_CREDENTIALS_IN_ADDRESS = re.compile(r"://[^/]*:[^@]*@|\?")  # A password before the host, or a signed query.
_CREDENTIALS = {"s3": "in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", "hf": "in HF_TOKEN, or from `hf auth login`"}
_QUERY = re.compile(r"\?\S+")
_SECRET_VARIABLE = re.compile(r"SECRET|TOKEN|PASSWORD|ACCESS_KEY")
_SHORTEST_SECRET = 8
_HUB_REPOSITORY = re.compile(r"hf://(?!buckets/)")
T = TypeVar("T")


def refuse_credentials(address: str) -> None:
    """Raise, without quoting it, if an address may hold a secret."""
    if _CREDENTIALS_IN_ADDRESS.search(address):
        raise ProbestoreError(
            "The store's address holds a password or a query, which would show in messages. Leave that out, and set "
            "your credentials in the environment, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or HF_TOKEN."
        )


def connect(address: str) -> "Transport":
    """Return the transport for an address. Raise if its back end is not installed."""
    return HubTransport(address) if _HUB_REPOSITORY.match(address) else Transport(address)


class Transport:
    """The files below one address."""

    files_at_once = 4  # How many files `upload` should be given in one call.

    def __init__(self, address: str) -> None:
        self.address = address
        self._open_file_system()

    def _open_file_system(self, **options: Any) -> None:
        import fsspec

        try:
            # fsspec's shared instances would keep earlier credentials and listings.
            self._file_system, self._root = fsspec.url_to_fs(self.address, skip_instance_cache=True, **options)
        except ImportError as error:
            raise ProbestoreError(f"{self.address} needs a package that you lack. {summarise_error(error)}.") from None
        except Exception as error:
            raise self._explain(error) from None

    @property
    def _is_object_store(self) -> bool:
        """Whether the back end has no real folders, and shows a file only once it is whole."""
        return self._file_system.async_impl or self.address.startswith("hf:")

    def _locate(self, name: str) -> str:
        return f"{self._root.rstrip('/')}/{name}"

    def _attempt(self, request: Callable[[], T]) -> T:
        """Make a request, and again if it fails in a way that may pass. `FileNotFoundError` is left as it is."""
        pauses = list(_SECONDS_BETWEEN_TRIES)
        while True:
            try:
                return request()
            except FileNotFoundError as error:
                # Over plain HTTP, fsspec reports a failed connection as a missing file.
                if not isinstance(error.__cause__, ConnectionError | TimeoutError):
                    raise
                raise self._explain(error.__cause__) from None
            except Exception as error:  # Each back end has its own classes of error.
                if type(error).__name__ == "NoCredentialsError":  # A public bucket needs none.
                    self._open_file_system(anon=True)
                elif pauses and not _is_refusal(error):
                    time.sleep(pauses.pop(0))
                else:
                    raise self._explain(error) from None

    def _explain(self, error: BaseException) -> AddressError:
        reason = _hide_secrets(summarise_error(error))
        if _is_refusal(error):
            where = _CREDENTIALS.get(self.address.partition(":")[0], "in your environment")
            return AddressError(f"{self.address} refused access ({reason}). Check it, and your credentials {where}.")
        return AddressError(
            f"{self.address} cannot be reached ({reason}). Check it, your connection and any server that your "
            "environment names. Then repeat the command: finished work is kept."
        )

    # Reading.

    def read(self, name: str) -> bytes | None:
        """Return a whole file, or None if it does not exist."""
        with suppress(FileNotFoundError):
            return self._attempt(lambda: self._file_system.cat_file(self._locate(name)))
        return None

    def read_range(self, name: str, start: int, stop: int) -> bytes:
        """Return exactly these bytes of a file. Raise `FileNotFoundError` if it does not exist."""

        def request() -> bytes:
            if self._file_system.async_impl:
                data = self._file_system.cat_file(self._locate(name), start=start, end=stop)
            else:  # There, `cat_file` would read megabytes ahead.
                with self._file_system.open(self._locate(name), "rb", cache_type="none") as file:
                    file.seek(start)
                    data = file.read(stop - start)
            if len(data) != stop - start:
                raise OSError(f"{name} gave {len(data):,} bytes where {stop - start:,} were asked for")
            return data

        return self._attempt(request) if stop > start else b""

    def list_top_names(self) -> list[str]:
        """List the files and folders directly below the address. If it is itself a file, list that."""
        with suppress(FileNotFoundError):
            paths = self._attempt(lambda: self._file_system.ls(self._root, detail=False))
            return [path.rpartition("/")[2] for path in paths if not path.endswith("/")]
        return []

    def list_sizes(self, folder: str = "") -> dict[str, int]:
        """Return the size of each file at any depth in a folder, by its name."""
        prefix = self._locate("")
        with suppress(FileNotFoundError):
            # By default, some back ends skip a folder that they fail to list.
            options = {} if self._is_object_store else {"on_error": "raise"}
            found = self._attempt(lambda: self._file_system.find(self._locate(folder), detail=True, **options))
            return {path.removeprefix(prefix): details["size"] for path, details in found.items()}
        return {}

    # Writing.

    def prepare_for_upload(self) -> None:
        """Create whatever must exist before a file can be uploaded. A bucket is the user's to create."""

    def upload(self, paths_by_name: Mapping[str, Path]) -> None:
        """Upload some files of this machine. Each appears whole or not at all."""
        try:
            self._upload_together(paths_by_name)
        except FileNotFoundError as error:
            reason = _hide_secrets(summarise_error(error))
            raise AddressError(f"{self.address} takes no files ({reason}). Check it, or create its bucket.") from None

    def _upload_together(self, paths_by_name: Mapping[str, Path]) -> None:
        def upload_one(name: str) -> None:
            self._attempt(lambda: self._put(paths_by_name[name], self._locate(name)))

        with ThreadPoolExecutor(self.files_at_once) as threads:
            list(threads.map(upload_one, paths_by_name))

    def _put(self, path: Path, target: str) -> None:
        file_system = self._file_system
        if self._is_object_store:
            file_system.put_file(str(path), target)
            return
        folder = target.rpartition("/")[0]
        partial = f"{folder}/.{uuid.uuid4().hex}.partial"
        file_system.makedirs(folder, exist_ok=True)
        file_system.put_file(str(path), partial)
        file_system.mv(partial, target)


class HubTransport(Transport):
    """A repository on the Hugging Face Hub. fsspec would commit each file alone, and the hub limits commits an hour."""

    files_at_once = 64

    def _open_api(self) -> Any:
        from huggingface_hub import HfApi

        return HfApi(endpoint=self._file_system.endpoint)

    def prepare_for_upload(self) -> None:
        """Create the repository, as a private one, if it does not exist."""
        with suppress(FileNotFoundError):
            self._attempt(lambda: self._file_system.resolve_path(self._root))
            return
        parts = self._root.partition("@")[0].split("/")
        kind = parts.pop(0).removesuffix("s") if parts[0] in ("datasets", "spaces", "models") else "model"
        repository = "/".join(parts[:2])
        self._attempt(lambda: self._open_api().create_repo(repository, repo_type=kind, private=True, exist_ok=True))
        self._open_file_system()  # The old one remembers that the repository was missing.
        say(f"{repository} is private. To let others read it, make it public in its settings on the hub.")

    def _upload_together(self, paths_by_name: Mapping[str, Path]) -> None:
        from huggingface_hub import CommitOperationAdd

        def commit() -> None:
            place = self._file_system.resolve_path(self._root)
            additions = []
            for name, path in paths_by_name.items():
                additions.append(CommitOperationAdd(f"{place.path_in_repo}/{name}".lstrip("/"), path))
            self._open_api().create_commit(
                place.repo_id,
                additions,
                commit_message="Upload with probestore",
                repo_type=place.repo_type,
                revision=place.revision,
            )

        self._attempt(commit)
        self._file_system.invalidate_cache()


def _is_refusal(error: BaseException) -> bool:
    """Return whether a server turned the credentials down, so that asking again would not help."""
    response = getattr(error, "response", None)
    statuses = [getattr(response, "status_code", None), getattr(error, "status", None), getattr(error, "code", None)]
    is_of_credentials = isinstance(error, PermissionError) or "Credential" in type(error).__name__
    return is_of_credentials or 401 in statuses or 403 in statuses


def _hide_secrets(text: str) -> str:
    """Return a server's words without any signed query, and without any credential that they repeat."""
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.search(name) and len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, "…")
    return _QUERY.sub("", text)
