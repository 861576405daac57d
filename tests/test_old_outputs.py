"""A new result clears away the rest of the one that it replaces, and nothing else."""

import hashlib
import json
import subprocess

import pytest
from exported import heater, needs

import nncontrol
from nncontrol.files import LEDGER, write_files


def names(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.name != LEDGER}


def test_a_run_without_a_trace_removes_the_old_trace_but_not_another_commands_result(tmp_path):
    scenario = heater({"duration": 200.0, "controller.kind": "pid"})
    scenario.run().save(tmp_path)
    write_files(tmp_path, {"compare.json": "{}", "compare.png": "", "report.html": ""})
    write_files(tmp_path, {"signal.csv": ""})
    (tmp_path / "notes.txt").write_text("mine")
    others = {"compare.json", "compare.png", "signal.csv", "notes.txt"}
    assert names(tmp_path) == others | {"result.json", "report.html", "trace.csv", "plot.png"}
    scenario.run(trace=False).save(tmp_path)
    assert names(tmp_path) == others | {"result.json", "report.html"}


def test_an_edited_file_stays_and_so_do_the_files_of_another_model(tmp_path):
    for model in "ab":
        write_files(tmp_path, dict.fromkeys((f"{model}.json", f"{model}.png", f"{model}-test.csv"), "old"))
    (tmp_path / "a.png").write_text("mine")
    write_files(tmp_path, {"a.json": "new"})
    assert names(tmp_path) == {"a.json", "a.png", "b.json", "b.png", "b-test.csv"}


def test_a_check_that_passes_removes_the_plot_of_its_failure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert not nncontrol.check("narendra", overrides={"learning.freeze_at": 0.0}).passed
    assert names(tmp_path / "nncontrol-failures") == {"narendra.png"}
    assert nncontrol.check("narendra").passed and not names(tmp_path / "nncontrol-failures")


def test_a_ledger_cannot_remove_a_file_outside_its_folder(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "mine").write_bytes(b"")
    files = {"../mine": [hashlib.sha256().hexdigest()]}
    (tmp_path / "out" / LEDGER).write_text(json.dumps({"version": 2, "files": files, "results": {"../mine": "a.json"}}))
    write_files(tmp_path / "out", {"a.json": "{}"})
    assert (tmp_path / "mine").exists()


@needs("git")
def test_an_export_checked_out_with_autocrlf_verifies_and_is_replaced(tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    nncontrol.export(heater(), ours)
    for words in (["init"], ["add", "."], ["checkout-index", "--all", f"--prefix={theirs}/"]):
        subprocess.run(["git", "-c", "core.autocrlf=true", *words], cwd=ours, check=True, capture_output=True)
    assert b"\r\n" in (theirs / "src/ctl.h").read_bytes() and nncontrol.verify(theirs).passed
    assert nncontrol.export(heater({"seed": 1}), theirs)["kept"] == []
    (theirs / "src/ctl.c").write_bytes((theirs / "src/ctl.c").read_bytes() + b"\r\n")
    with pytest.raises(nncontrol.InputError, match="was edited"):
        nncontrol.export(heater(), theirs)
