"""The agent. Which report it reviews, and where findings go, reach its tools through `deps`."""

import re
import sqlite3
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from harness import Agent, Context, Limits, ToolError, tool
from harness.examples.compliance import findings
from harness.examples.compliance.findings import open_database as open_database  # for `Review.database`
from harness.examples.compliance.samples import BUILDING_CODE, REPORTS
from harness.toolbox import calculate

PROMPT = "Review the report against the building code."

Section = Annotated[str, Field(description="The section's number.", examples=["3.1"])]


@dataclass
class Review:
    report: str
    database: sqlite3.Connection


@tool(read_only=True)
def read_report(ctx: Context[Review]) -> str:
    """The structural report under review."""
    return f"{ctx.deps.report} (sample data). {REPORTS[ctx.deps.report]}"


@tool(read_only=True)
def search_code(keywords: str) -> dict[str, str] | str:
    """The sections of the building code that mention any of these words, by number."""
    stems = [word.removesuffix("s") for word in re.findall(r"\w{4,}", keywords.lower())]
    found = {number: text for number, text in BUILDING_CODE.items() if any(stem in text.lower() for stem in stems)}
    return found or "No section mentions those words."


@tool(idempotent=True)
async def write_finding(  # async, so that it runs on the thread that opened the database
    section: Section, verdict: Literal["passes", "fails", "unclear"], note: str, ctx: Context[Review]
) -> str:
    """Record how the report stands against one section.

    Args:
        note: The report's figure and the required one, in a sentence.
    """
    if section not in BUILDING_CODE:
        raise ToolError(f"There is no section {section!r}. Find its number with search_code.", kind="not_found")
    findings.add(ctx.deps.database, ctx.deps.report, section, verdict, note, ctx.run_id)
    return "Recorded."


agent = Agent(
    name="compliance",
    system=(
        "Read the report, and search the building code for each thing that it states. "
        "Write one finding for each section that applies, then sum up in two sentences."
    ),
    tools=[read_report, search_code, calculate, write_finding],
    limits=Limits(steps=15, tokens=200_000),
)
