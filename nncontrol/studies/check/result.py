"""A check as text, HTML, JUnit XML and plots of what failed."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

from nncontrol.errors import InputError
from nncontrol.files import Content, check_writable, remove_files, to_json, write_atomically, write_files
from nncontrol.reports import html
from nncontrol.studies.check.verdict import Row, Verdict, headline, notes, picture, table_of, text

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT_VERSION = 1
FILES = ("check.json", "report.html")
JUNIT_MARK = b'<testsuites name="nncontrol"'


@dataclass(repr=False)
class Check:
    """True if every scenario passed."""

    verdicts: list[Verdict]

    @property
    def passed(self) -> bool:
        return all(verdict.passed for verdict in self.verdicts)

    @property
    def title(self) -> str:
        failed, total = sum(not verdict.passed for verdict in self.verdicts), len(self.verdicts)
        return f"{failed} of {total} failed" if failed else f"{total} of {total} passed"

    def __bool__(self) -> bool:
        return self.passed

    def summary(self) -> dict[str, Any]:
        scenarios = [verdict.summary() for verdict in self.verdicts]
        return {"version": FORMAT_VERSION, "passed": self.passed, "scenarios": scenarios}

    def to_pandas(self) -> "DataFrame":
        """A row for each figure of each scenario."""
        import pandas

        rows = [(verdict.name, *row, row.passed) for verdict in self.verdicts for row in verdict.rows]
        return pandas.DataFrame(rows, columns=["scenario", *Row._fields, "passed"])

    def __repr__(self) -> str:
        return "\n".join([*map(text, self.verdicts), "", self.title])

    def _repr_html_(self) -> str:
        return html.fragment(self.title, parts(self))


def parts(check: Check) -> list["html.Part"]:
    found: list[html.Part] = []
    for verdict in sorted(check.verdicts, key=lambda verdict: verdict.passed):
        found += [html.Heading(headline(verdict)), *([table_of(verdict.rows)] if verdict.rows else []), *notes(verdict)]
        if verdict.picture or len(check.verdicts) == 1:
            found.append(verdict.picture or picture(verdict))
        found.append(html.Details("To repeat it", verdict.scenario.provenance()))
    return found


def junit_xml(check: Check) -> bytes:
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
            ElementTree.SubElement(case, "failure", message=message).text = clean(text(verdict))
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


def save(check: Check, folder: Path, *, report: bool, junit: Path | None) -> None:
    files: dict[str, Content] = {}
    for number, verdict in enumerate(check.verdicts, 1):
        if not verdict.passed:
            stem = verdict.scenario.name
            name = f"{stem}.png" if f"{stem}.png" not in files else f"{stem}-{number}.png"
            verdict.plot, verdict.picture = folder / name, picture(verdict)
            files[name] = verdict.picture
    passed = {f"{verdict.scenario.name}.png" for verdict in check.verdicts} - files.keys()
    remove_files(folder, passed, ("", "check.json"))
    if junit:
        write_atomically(junit, junit_xml(check))
    if report:
        page = html.page(f"nncontrol check: {check.title}", parts(check))
        files |= {"check.json": to_json(check.summary()), "report.html": page}
    if files:
        # A plot that cannot be replaced must not hide the verdict behind an error.
        kept = write_files(folder, files, editable=files.keys() - FILES)
        for verdict in check.verdicts:
            if verdict.plot and verdict.plot.name in kept:
                verdict.notes.append(f"{verdict.plot} was not written by nncontrol, so it was left as it is.")
                verdict.plot = None
