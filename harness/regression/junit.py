"""JUnit XML, which every CI system can show."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from harness.core.files import write_output
from harness.core.formatting import printable

JUnitOutcome = Literal["passed", "failure", "error", "skipped"]


@dataclass(frozen=True)
class JUnitCase:
    classname: str
    name: str
    seconds: float
    outcome: JUnitOutcome
    message: str = ""


def write_junit(path: Path, suite_name: str, cases: Sequence[JUnitCase]) -> None:
    outcomes = Counter(case.outcome for case in cases)
    totals = {"failures": outcomes["failure"], "errors": outcomes["error"], "skipped": outcomes["skipped"]}
    root = ElementTree.Element("testsuites")
    suite = _add(root, "testsuite", **totals, name=suite_name, tests=len(cases))
    for case in cases:
        element = _add(suite, "testcase", classname=case.classname, name=case.name, time=case.seconds)
        if case.outcome != "passed":
            _add(element, case.outcome, message=case.message.partition("\n")[0]).text = _for_xml(case.message)
    write_output(path, ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _add(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {name: _for_xml(str(value)) for name, value in attributes.items()})


def _for_xml(text: str) -> str:
    return printable(text).replace("\ufffe", "").replace("\uffff", "")
