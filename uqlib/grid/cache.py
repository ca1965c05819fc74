"""What is worked out once and kept between calls and between sessions. Deleting it loses only time."""

import json
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from uqlib.cache import cache_directory, read_cached, write_cached
from uqlib.grid.job import digest


@cache
def code_key(patterns: tuple[str, ...] = ("**/*.py",)) -> str:
    """A hash of the simulator's source, or of some of its files, and of its numerical libraries' versions."""
    paths = [path for pattern in patterns for path in Path(__file__).parent.glob(pattern)]
    sources = [path.read_text("utf-8") for path in sorted(paths, key=Path.as_posix)]
    versions = [version(name) for name in ("andes", "numba", "numpy")]
    return digest(*(text.encode() for text in sources + versions))


def recall(kind: str, key: str) -> Any:
    """What `remember` kept under this key for today's code, or None if it is absent or damaged."""
    text = read_cached(cache_directory() / kind, f"{key} {code_key()}")
    return None if text is None else json.loads(text)


def remember(kind: str, key: str, value: Any) -> None:
    write_cached(cache_directory() / kind, f"{key} {code_key()}", json.dumps(value).encode())


class Recent[Kept]:
    """A least-recently-used cache of the last `size` things made in this process. A None is not kept."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._kept: dict[str, Kept] = {}

    def get(self, key: str, make: Callable[[], Kept]) -> Kept:
        kept = self._kept.copy()  # threads share the original, so it is only ever replaced whole
        value = kept[key] if key in kept else make()
        if value is not None:
            kept = self._kept.copy()  # `make` may have added to it
            kept.pop(key, None)
            kept[key] = value  # a dict keeps its order, so the oldest is first
            self._kept = dict(list(kept.items())[-self._size :])
        return value
