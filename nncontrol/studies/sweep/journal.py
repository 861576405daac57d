"""A sweep's finished runs, kept on disk as they come so that the same command can carry on after a kill."""

import contextlib
import csv
import io
import json
import time
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock

from nncontrol.errors import InputError
from nncontrol.files import LEDGER, check_writable, write_files

VERSION = 2
SEAL, SEAL_BYTES = b"%08x ", 9  # begins each line: the CRC-32 of all rows up to its own
PUBLISH_SECONDS = 1.0
PUBLISH_SHARE = 0.01  # of the time, at most, goes on copying the journal to runs.csv


class Journal:
    """runs.csv in the making. Its name holds the sweep's identity, so another sweep neither reads nor harms it."""

    def __init__(self, folder: Path, identity: str) -> None:
        self.folder, self.path = folder, folder / f".sweep-v{VERSION}-{identity[:20]}.part"
        self.publish_at = time.monotonic() + PUBLISH_SECONDS
        self.checksum = 0

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.folder / ".sweep.lock").acquire(timeout=0)
        except filelock.Timeout:
            raise InputError(f"another sweep is writing to {self.folder}") from None
        with lock:
            try:
                with self.path.open("a+b", buffering=0) as self.file:
                    yield
            except BaseException:
                self._publish_so_far()
                if self.path.exists() and not self.path.stat().st_size:
                    self.path.unlink()
                raise
            self.path.unlink()

    def rows(self) -> Iterator[list[str]]:
        """The header and the finished runs. From a line that a crash left incomplete or wrong, the rest is dropped."""
        kept = 0
        with self.path.open("rb") as file:
            for line in file:
                checksum = zlib.crc32(line[SEAL_BYTES:], self.checksum)
                if line[:SEAL_BYTES] != SEAL % checksum or not line.endswith(b"\n"):
                    break
                kept, self.checksum = kept + len(line), checksum
                yield next(csv.reader([line[SEAL_BYTES:].decode()]))
        self.file.truncate(kept)

    def append(self, row: Sequence[Any]) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerow(map(_cell, row))
        line = text.getvalue().encode()
        self.checksum = zlib.crc32(line, self.checksum)
        self.file.write(SEAL % self.checksum + line)
        if (started := time.monotonic()) > self.publish_at:
            self._publish_so_far()
            self.publish_at = time.monotonic() + max(PUBLISH_SECONDS, (time.monotonic() - started) / PUBLISH_SHARE)

    def clear_earlier(self, names: Sequence[str]) -> None:
        """Remove these files and the traces, where an earlier sweep wrote them and nobody has edited them."""
        traces = list(self.folder.glob("traces/*/trace.csv"))
        for path in (*traces, *(self.folder / name for name in names)):
            with contextlib.suppress(OSError, InputError):
                check_writable(path.parent, [path.name])
                path.unlink()
                if path.parent != self.folder:
                    (path.parent / LEDGER).unlink()
                    path.parent.rmdir()
        if traces:  # a sweep that has lost its traces cannot carry on
            for other in set(self.folder.glob(".sweep-*.part")) - {self.path}:
                other.unlink()

    def discard(self) -> None:
        """Drop every row, from runs.csv too."""
        self.file.truncate(0)
        self.checksum = 0
        self._publish()

    def content(self) -> Iterator[bytes]:
        """As runs.csv."""
        with self.path.open("rb") as file:
            yield from (line[SEAL_BYTES:] for line in file if line.endswith(b"\n"))

    def _publish_so_far(self) -> None:
        if self.path.exists() and self.path.stat().st_size:
            self._publish()

    def _publish(self) -> None:
        with contextlib.suppress(OSError, InputError):  # it may be open in a spreadsheet
            write_files(self.folder, {"runs.csv": self.content()})


def label(value: Any) -> Any:
    """A setting as a number or as one line of text."""
    if isinstance(value, str | int | float) and not isinstance(value, bool) and str(value).isprintable():
        return value
    return value.__name__ if isinstance(value, type) else json.dumps(value, default=repr, ensure_ascii=False)


def _cell(value: Any) -> Any:
    shown = value if type(value) is float else label(value)
    is_formula = isinstance(shown, str) and shown.startswith(("=", "+", "-", "@"))
    return f"'{shown}" if is_formula else shown
