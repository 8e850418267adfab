"""Dashboards as one HTML page that needs no other file, no script and no network."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import jinja2

from harness.reports.dashboards import cells as dashboard_cells
from harness.reports.dashboards.charts import draw
from harness.reports.dashboards.panels import Dashboard, PanelData

TEMPLATES = Path(__file__).parent / "templates"
PANEL_GLOBALS = {"cells": dashboard_cells, "draw": draw}  # what panel.html calls


def dashboard_page(pages: Sequence[tuple[Dashboard, list[PanelData]]]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.globals.update(PANEL_GLOBALS)
    css = "".join((TEMPLATES / name).read_text(encoding="utf-8") for name in ("dashboards.css", "charts.css"))
    css_hash = base64.b64encode(hashlib.sha256(css.encode()).digest()).decode()
    page = templates.get_template("dashboards.html")
    return page.render(pages=pages, css=css, css_hash=css_hash, now=datetime.now().astimezone()).lstrip()
