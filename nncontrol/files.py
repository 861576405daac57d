"""Writing files whole, never over the user's own, and clearing away what they outdate.

The files that are written together are a result, known by the JSON file among them. So a run replaces all of the last
run in its folder, and leaves a comparison there alone.
"""

import hashlib
import json
import uuid
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple

from nncontrol.errors import InputError

LEDGER = ".nncontrol-files.json"  # in each output folder
VERSION_1_RESULTS = {"trace.csv": "result.json", "plot.png": "result.json", "src/*": "export.json"}  # it recorded none

Content = str | bytes | Iterable[bytes]


class Ledger(NamedTuple):
    """For each file that we wrote in a folder: its digests, and the result that it is a part of."""

    files: dict[str, list[str]]
    results: dict[str, str]


def to_json(data: Any) -> str:
    """Strict JSON: a number that is not finite becomes null."""
    plain = json.loads(json.dumps(data, default=lambda item: item.tolist()), parse_constant=lambda _: None)
    return json.dumps(plain, indent=2) + "\n"


def write_atomically(path: Path, content: Content) -> None:
    draft = _draft(path, content)
    try:
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_files(folder: Path, files: Mapping[str, Content], *, editable: Collection[str] = ()) -> list[str]:
    """Write `files` under `folder`, replacing only what nncontrol wrote and nobody has edited since.

    A file of the user's stops the whole write, unless it is named in `editable`: those are kept, and returned.
    What is left of the result that these files replace is removed.
    """
    ledger = _read_ledger(folder)
    kept = [name for name in files if name in editable and not _is_ours(folder, name, ledger)]
    check_writable(folder, [name for name in files if name not in kept])
    drafts: dict[str, Path] = {}
    try:
        for name, content in files.items():
            if name not in kept:
                drafts[name] = _draft(folder / name, content)
        written = {name: [_digest(draft)] for name, draft in drafts.items()}
        result = min((name for name in files if name.endswith(".json")), default="")
        ledger.results.update(dict.fromkeys(written, result))
        # Both versions count as ours until all are in place, so that a kill here locks nobody out.
        ledger.files.update({name: ledger.files.get(name, []) + written[name] for name in written})
        _write_ledger(folder, ledger)
        for name, draft in drafts.items():
            draft.replace(folder / name)
        ledger.files.update(written)
        replaced = {name for name, whole in ledger.results.items() if result and whole == result}
        _remove(folder, ledger, replaced - files.keys())
        _write_ledger(folder, ledger)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
    return kept


def remove_files(folder: Path, names: Iterable[str], wholes: Collection[str]) -> None:
    """Remove those that nncontrol wrote as part of one of these results, and that nobody has edited since."""
    ledger = _read_ledger(folder)
    if known := {name for name in names if ledger.results.get(name) in wholes}:
        _remove(folder, ledger, known)
        _write_ledger(folder, ledger)


def check_writable(folder: Path, names: Iterable[str]) -> None:
    """Refuse now, before a long job, what `write_files` would refuse after it."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder")
    ledger = _read_ledger(folder)
    for name in names:
        if not _is_ours(folder, name, ledger):
            raise InputError(
                f"{folder / name} was edited, or not written by nncontrol, so nothing was written; "
                "move it away or choose another place"
            )


def _remove(folder: Path, ledger: Ledger, names: Iterable[str]) -> None:
    for name in names:
        path = folder / name
        # A ledger may have come with someone else's folder, so it must not lead out of it.
        if folder.resolve() in path.resolve().parents and _is_ours(folder, name, ledger):
            path.unlink(missing_ok=True)
        ledger.files.pop(name, None)
        ledger.results.pop(name, None)


def _draft(path: Path, content: Content) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    pieces = [content.encode()] if isinstance(content, str) else [content] if isinstance(content, bytes) else content
    try:
        with draft.open("wb") as file:
            file.writelines(pieces)
    except BaseException as error:
        draft.unlink(missing_ok=True)
        if isinstance(error, OSError):
            error.filename = str(path)  # the user has never heard of the draft
        raise
    return draft


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digest_with_plain_newlines(path: Path) -> str:
    """Git's autocrlf rewrites the ends of lines on checkout, which is no edit."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for line in file:
            digest.update(line.replace(b"\r\n", b"\n"))
    return digest.hexdigest()


def _is_ours(folder: Path, name: str, ledger: Ledger) -> bool:
    path, known = folder / name, ledger.files.get(name, [])
    if not (known and path.is_file()):
        return not path.exists()
    return _digest(path) in known or _digest_with_plain_newlines(path) in known


def _read_ledger(folder: Path) -> Ledger:
    try:
        data = json.loads((folder / LEDGER).read_bytes())
        files = {name: list(digests) for name, digests in dict(data["files"]).items()}
        if data.get("version") == 1:
            patterns = VERSION_1_RESULTS.items()
            return Ledger(files, {name: whole for name in files for part, whole in patterns if fnmatch(name, part)})
        return Ledger(files, dict(data["results"]))
    except (OSError, ValueError, KeyError, TypeError):
        return Ledger({}, {})


def _write_ledger(folder: Path, ledger: Ledger) -> None:
    write_atomically(folder / LEDGER, json.dumps({"version": 2, **ledger._asdict()}, indent=1, sort_keys=True) + "\n")
