"""Dashboards as one HTML page that needs no other file, no script and no network."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import jinja2

from harness.analysis.charts import cell, chart_svg, heading, numeric_columns
from harness.analysis.dashboards import Dashboard, PanelData

_TEMPLATES = Path(__file__).parent / "templates"


def dashboard_page(pages: Sequence[tuple[Dashboard, list[PanelData]]]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.globals.update(cell=cell, chart_svg=chart_svg, heading=heading, numeric_columns=numeric_columns)
    css = "".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in ("dashboards.css", "charts.css"))
    css_hash = base64.b64encode(hashlib.sha256(css.encode()).digest()).decode()
    page = templates.get_template("dashboards.html")
    return page.render(pages=pages, css=css, css_hash=css_hash, now=datetime.now().astimezone()).lstrip()
