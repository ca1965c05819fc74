"""The store, a cache of finished runs: a folder for each simulation, and in it a file for each batch.

Files are only ever added, each complete or not at all, so any number of processes may share a store.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from uqlib.files import atomic_write
from uqlib.grid.job import Piece, digest

VERSION = 1


class NewerFormat(ValueError):
    """Stored by a later release than this one."""


class Store:
    """The runs of one simulation, found by their samples. `key` covers everything else that affects them."""

    def __init__(self, root: Path, key: str, shape: tuple[int, int]) -> None:
        self.folder, self._key, self._shape = root / key, key, shape
        self._places: dict[bytes, tuple[str, int]] = {}  # a sample's file, and its position there
        self._files: set[str] = set()
        self.folder.mkdir(parents=True, exist_ok=True)

    def find(self, samples: np.ndarray) -> Iterator[Piece]:
        """The stored runs among these samples, a file at a time. Those of a damaged file are left out."""
        self._index_new_files()
        wanted = defaultdict(list)
        for row, sample in enumerate(samples):
            if place := self._places.get(sample.tobytes()):
                name, position = place
                wanted[name].append((row, position))
        for name, pairs in wanted.items():
            entry = self._read(name, "samples", "trajectories", "status")
            rows, positions = np.array(pairs).T
            if entry is None or not np.array_equal(entry["samples"][positions], samples[rows]):
                continue
            size = len(entry["status"])  # however often a sample is repeated, no piece outgrows its file
            for start in range(0, len(rows), size):
                part = slice(start, start + size)
                yield Piece(
                    rows[part], entry["trajectories"][positions[part]], entry["status"][positions[part]]
                )

    def add(self, samples: np.ndarray, trajectories: np.ndarray, status: np.ndarray) -> None:
        try:
            with atomic_write(self.folder / _file_name(samples)) as file:
                np.savez(
                    file,
                    version=VERSION,
                    key=self._key,
                    samples=samples,
                    trajectories=trajectories,
                    status=status,
                )
        except OSError as error:
            advice = "The runs stored so far are safe: mend this, and run again to go on from them"
            raise OSError(
                error.errno, f"Cannot store runs in {self.folder.parent}: {error.strerror}. {advice}."
            ) from error

    def _index_new_files(self) -> None:
        names = os.listdir(self.folder) if self.folder.is_dir() else []
        for name in sorted({name for name in names if name.endswith(".npz")} - self._files):
            if entry := self._read(name, "samples"):
                self._files.add(name)
                self._places.update(
                    (sample.tobytes(), (name, row)) for row, sample in enumerate(entry["samples"])
                )

    def _read(self, name: str, *members: str) -> dict[str, np.ndarray] | None:
        """Arrays of one file, or None if it is damaged: a zip file keeps a checksum of each member."""
        path = self.folder / name
        try:
            with path.open("rb") as handle, np.load(handle, allow_pickle=False) as file:
                if (version := int(file["version"])) > VERSION:
                    raise NewerFormat(
                        f"{path} has format {version}; this uqlib reads {VERSION}. Upgrade uqlib."
                    )
                entry = {member: file[member] for member in members}
                intact = str(file["key"]) == self._key and name == _file_name(entry["samples"])
            if "status" in entry:
                n, trajectories = len(entry["samples"]), entry["trajectories"]
                intact &= (trajectories.shape, trajectories.dtype) == ((n, *self._shape), float)
                intact &= entry["status"].shape == (n,)
        except NewerFormat, MemoryError:
            raise
        except FileNotFoundError, PermissionError:  # gone, or not ours to read: not damaged
            self._files.discard(name)
            return None
        except Exception:  # damage shows up as an error of zipfile, zlib, tokenize, NumPy or the system
            intact = False
        if not intact:
            self._files.discard(name)
            with suppress(OSError):
                path.replace(path.with_suffix(".damaged"))  # or it would hide the runs that replace it
        return entry if intact else None


def _file_name(samples: np.ndarray) -> str:
    return digest(samples.tobytes()) + ".npz"
