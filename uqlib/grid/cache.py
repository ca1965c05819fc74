"""What is worked out once and kept between calls and between sessions. Deleting it loses only time."""

import json
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any, Generic, TypeVar

import platformdirs

from uqlib.grid.job import digest

Kept = TypeVar("Kept")


def cache_directory() -> Path:
    """The folder named by UQLIB_CACHE, or else the system's usual place for caches."""
    return Path(os.environ.get("UQLIB_CACHE") or platformdirs.user_cache_dir("uqlib"))


@cache
def code_key() -> str:
    """A hash of the code behind a simulation: this package's source and its numerical libraries' versions."""
    sources = [
        path.read_text("utf-8") for path in sorted(Path(__file__).parent.rglob("*.py"), key=Path.as_posix)
    ]
    versions = [version(name) for name in ("andes", "numba", "numpy")]
    return digest(*(text.encode() for text in sources + versions))


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """A file that appears under its name complete, or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def recall(kind: str, key: str) -> Any:
    """What `remember` kept under this key for today's code, or None if it is absent or damaged."""
    with suppress(OSError):
        checksum, _, text = _path(kind, key).read_bytes().partition(b"\n")
        if checksum == digest(text).encode():
            return json.loads(text)
    return None


def remember(kind: str, key: str, value: Any) -> None:
    text = json.dumps(value).encode()
    with suppress(OSError), atomic_write(_path(kind, key)) as file:  # a read-only home only costs time
        file.write(digest(text).encode() + b"\n" + text)


def _path(kind: str, key: str) -> Path:
    return cache_directory() / kind / digest(key.encode(), code_key().encode())


class Recent(Generic[Kept]):
    """The last few things made in this process, by key. A None is not kept."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._kept: dict[str, Kept] = {}

    def get(self, key: str, make: Callable[[], Kept]) -> Kept:
        value = self._kept.get(key) or make()
        if value is not None:
            others = [item for item in list(self._kept.items()) if item[0] != key]
            self._kept = dict([*others, (key, value)][-self._size :])  # swapped whole, as threads share it
        return value
