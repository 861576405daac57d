"""A check as text, HTML, JUnit XML and plots of what failed."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from nncontrol.errors import InputError
from nncontrol.files import Content, check_writable, remove_files, to_json, write_atomically, write_files
from nncontrol.reports import html
from nncontrol.reports.tables import table
from nncontrol.wording import counted

if TYPE_CHECKING:
    from nncontrol.studies.check.result import Check, Row, Verdict

FILES = ("check.json", "report.html")
JUNIT_MARK = b'<testsuites name="nncontrol"'
VISIBLE_CHANGE = 1e-4
WORTH_KEEPING = 0.9  # of the baseline's IAE


def title(check: "Check") -> str:
    failed, total = sum(not verdict.passed for verdict in check.verdicts), len(check.verdicts)
    return f"{failed} of {total} failed" if failed else f"{total} of {total} passed"


def text(check: "Check") -> str:
    return "\n".join([*map(_verdict_text, check.verdicts), "", title(check)])


def _headline(verdict: "Verdict") -> str:
    word = "FAIL" if not verdict.passed else "recorded" if verdict.recorded else "pass"
    held = sum(row.limit is not None for row in verdict.rows)
    limits = f"{counted(held, 'limit')}, " if held else ""
    return f"{word}  {verdict.name} ({limits}{counted(verdict.seeds, 'seed')})"


def _verdict_text(verdict: "Verdict") -> str:
    rows = [row for row in verdict.rows if not row.passed or (verdict.recorded and _moved(row))]
    lines = [*(table(*_table(rows)).splitlines() if rows else []), *_notes(verdict)]
    return "\n".join([_headline(verdict), *(f"    {line}" for line in lines)])


def _moved(row: "Row") -> bool:
    return row.was is None or row.now is None or not math.isclose(row.was, row.now, rel_tol=VISIBLE_CHANGE)


def _notes(verdict: "Verdict") -> list[str]:
    notes = [*filter(None, [verdict.divergence]), *verdict.notes]
    if any(row.now is None for row in verdict.failures):
        notes.append("A figure of the baseline is no longer measured; if that is meant, run --update.")
    if verdict.recorded:
        notes.append(f"Written to {verdict.recorded}" if any(map(_moved, verdict.rows)) else "Nothing moved.")
    elif verdict.passed and any(
        row.figure == "iae" and row.was and row.now is not None and row.now < WORTH_KEEPING * row.was
        for row in verdict.rows
    ):
        notes.append("It tracks better than its baseline; --update holds it to that.")
    if verdict.plot:
        notes.append(f"Seed {verdict.worst_seed} is plotted in {verdict.plot}")
    return notes


def _table(rows: Sequence["Row"]) -> html.Table:
    def cells(row: "Row") -> list[object]:
        comparable = row.was and row.now is not None and math.isfinite(row.was + row.now)
        change = f"{(row.now or 0) / (row.was or 1) - 1:+.1%}" if comparable else None
        values = ["never" if value == math.inf else value for value in (row.was, row.now, row.limit)]
        verdict = "" if row.limit is None else f"{'within' if row.passed else 'OVER'} {row.source}"
        return [f"{row.figure} {row.statistic}".rstrip(), *values, change, verdict]

    return html.Table(["figure", "was", "is", "limit", "change", ""], [cells(row) for row in rows])


def parts(check: "Check") -> list["html.Part"]:
    found: list[html.Part] = []
    for verdict in sorted(check.verdicts, key=lambda verdict: verdict.passed):
        found += [html.Heading(_headline(verdict)), *([_table(verdict.rows)] if verdict.rows else []), *_notes(verdict)]
        if verdict.picture or len(check.verdicts) == 1:
            found.append(verdict.picture or _picture(verdict))
        found.append(html.Details("To repeat it", verdict.scenario.provenance()))
    return found


def _picture(verdict: "Verdict") -> bytes:
    from nncontrol.reports.figures import png

    return png(verdict.scenario.with_settings({"seed": verdict.worst_seed}).run().plot())


def junit_xml(check: "Check") -> bytes:
    def clean(words: str) -> str:
        return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "?", words)  # XML cannot hold these

    failed, seconds = sum(not each.passed for each in check.verdicts), sum(each.seconds for each in check.verdicts)
    totals = {"tests": str(len(check.verdicts)), "failures": str(failed), "errors": "0", "time": f"{seconds:.3f}"}
    root = ElementTree.Element("testsuites", {"name": "nncontrol"} | totals)
    suite = ElementTree.SubElement(root, "testsuite", {"name": "nncontrol check"} | totals)
    for verdict in check.verdicts:
        names = {"classname": "nncontrol.check", "name": clean(verdict.name), "time": f"{verdict.seconds:.3f}"}
        case = ElementTree.SubElement(suite, "testcase", names)
        if not verdict.passed:
            over = ", ".join(dict.fromkeys(row.figure for row in verdict.failures))
            message = clean(verdict.divergence or f"over the limit: {over}")
            ElementTree.SubElement(case, "failure", message=message).text = clean(_verdict_text(verdict))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True) + b"\n"


def refuse_foreign_files(out: Path | None, junit: Path | None) -> None:
    if out:
        check_writable(out, FILES)
    if junit and junit.exists():
        with junit.open("rb") as file:
            start = file.read(200)
        if start and JUNIT_MARK not in start:
            raise InputError(f"{junit} was not written by nncontrol; move it away or choose another name")


def save(check: "Check", folder: Path, *, report: bool, junit: Path | None) -> None:
    files: dict[str, Content] = {}
    for number, verdict in enumerate(check.verdicts, 1):
        if not verdict.passed:
            stem = verdict.scenario.name
            name = f"{stem}.png" if f"{stem}.png" not in files else f"{stem}-{number}.png"
            verdict.plot, verdict.picture = folder / name, _picture(verdict)
            files[name] = verdict.picture
    passed = {f"{verdict.scenario.name}.png" for verdict in check.verdicts} - files.keys()
    remove_files(folder, passed, ("", "check.json"))
    if junit:
        write_atomically(junit, junit_xml(check))
    if report:
        page = html.page(f"nncontrol check: {title(check)}", parts(check))
        files |= {"check.json": to_json(check.summary()), "report.html": page}
    if files:
        # A plot that cannot be replaced must not hide the verdict behind an error.
        kept = write_files(folder, files, editable=files.keys() - FILES)
        for verdict in check.verdicts:
            if verdict.plot and verdict.plot.name in kept:
                verdict.notes.append(f"{verdict.plot} was not written by nncontrol, so it was left as it is.")
                verdict.plot = None
