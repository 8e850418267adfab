import json
import re
import shutil
from datetime import date, datetime
from pathlib import Path

import duckdb
import pytest

from harness.core.formatting import dollars
from harness.core.home import Home
from harness.reports.dashboards.cells import cell
from harness.reports.dashboards.charts import draw
from harness.reports.dashboards.panels import Panel, PanelData, find_dashboards, load_dashboard
from harness.store.database import refresh
from harness.testing import Fault, ScriptedModel
from tests.analysis.cost.simulated import NOON, record
from tests.analysis.sample import AUSTIN, NOWHERE, billed, run

SHIPPED = list(find_dashboards(Home(Path("absent"))))
OWN = """-- title: Mine
-- About it.

-- panel: Runs
-- chart: hbar
-- Of each.
SELECT agent, count(*) AS n FROM runs GROUP BY 1;
"""
MARKUP = "<img src=x onerror=alert(1)>\x00\uffff</svg>"


def write(home, name, content):
    home.dashboards.mkdir(exist_ok=True)
    (home.dashboards / name).write_bytes(content.encode() if isinstance(content, str) else content)


def panels(cli, name):
    result = cli("dashboard", name, "--format", "json")
    assert result.exit_code == 0, result.stderr
    return {panel["title"]: panel["rows"] for panel in json.loads(result.stdout)}


def test_the_shipped_dashboards_show_the_runs(home, cli):
    priced = record(home, [3000, 500], wait=400)
    killed = record(home, provider="localhost:8080", params={})
    killed.path.write_bytes(b"".join(killed.path.read_bytes().splitlines(keepends=True)[:-1]))
    [spend] = panels(cli, "spend")["All runs"]
    assert (spend["spend_usd"], spend["unpriced_calls"]) == (pytest.approx(priced.cost_usd), 1)
    assert [row["cause"] for row in panels(cli, "cache")["What misses cost, by cause"]] == ["expired"]
    [tool] = panels(cli, "tools")["Every tool"]
    assert (tool["calls"], tool["p95_ms"], tool["lifetime_cost_usd"]) == (2, 250, pytest.approx(6500 * 2.5 / 1e6))
    assert panels(cli, "latency")["Model calls"][0]["p50_ms"] == 500
    assert [row["run_id"] for row in panels(cli, "failures")["By cause"]] == [killed.id]
    assert [row["p50"] for row in panels(cli, "context")["Input tokens by step"]] == [2100, 5120, 5640]
    assert dollars(priced.cost_usd) in cli("dashboard", "spend").stdout


def test_an_unpriced_model_never_costs_nothing_though_its_rejected_calls_do(home, cli, monkeypatch):
    monkeypatch.setattr(ScriptedModel, "price", None)
    run(Fault(529), billed(AUSTIN), billed(NOWHERE), billed("A hat."), price=None)
    assert cli("dashboard", "--html", home.root / "page.html").exit_code == 0
    page = (home.root / "page.html").read_text()
    assert re.findall(r".{80}\$0\.00\b", page, re.DOTALL) == []
    assert "The cost of scripted is not shown in full" in page


@pytest.mark.parametrize("name", SHIPPED)
def test_each_file_runs_as_it_is_in_a_plain_client_and_on_no_runs(home, cli, name):
    assert cli("dashboard", name).exit_code == 0
    record(home, [3000])
    refresh(home)
    path = find_dashboards(home)[name]
    with duckdb.connect(home.database, read_only=True) as db:
        results = [db.execute(statement).fetchall() for statement in db.extract_statements(path.read_text())]
    assert len(results) == len(load_dashboard(path).panels)
    assert results[0] or name == "quality"  # which needs scores


@pytest.mark.parametrize("content", [OWN, "\ufeff" + OWN.replace("\n", "\r\n"), OWN.replace("-- panel:", "--Panel :")])
def test_a_users_own_file_appears_beside_ours(home, cli, content):
    record(home)
    write(home, "mine.sql", content)
    listed = json.loads(cli("dashboard", "--format", "json").stdout)
    assert [row["name"] for row in listed] == [*SHIPPED, "mine"]
    assert listed[-1] == {"name": "mine", "title": "Mine", "description": "About it."}
    assert panels(cli, "mine") == {"Runs": [{"agent": "clerk", "n": 1}]}


def test_a_bare_query_is_a_dashboard_and_may_replace_one_of_ours(home, cli):
    write(home, "spend.sql", "SELECT 42 AS answer")
    assert panels(cli, "spend") == {"spend": [{"answer": 42}]}


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "holds no query"),
        ("-- panel: A\n-- chart: pie\nSELECT 1", "line 2"),
        ("-- panel: A\nSELECT 1;\n-- panel: B\n-- chart: bar\n-- Why.\n\nSELECT 1,\n  nope", "'B' at line 8: Binder"),
        ("-- title: T\n-- panel: A\nSELECT 1\nWHERE WHERE", "'A' at line 4: Parser"),
        ("-- panel: A\nSELECT 1; SELECT 2", "one SELECT"),
        ("-- panel: A\nCOPY runs TO 'runs.csv'", "one SELECT"),
        ("SELECT 1".encode("utf-16"), "UTF-8"),
        pytest.param(" " * 2**21, "1 MiB", id="huge"),
    ],
)
def test_a_bad_file_is_named_and_spoils_no_other(home, cli, content, complaint):
    write(home, "bad.sql", content)
    result = cli("dashboard", "--html", str(home.root / "page.html"))
    assert result.exit_code == 2
    assert "bad.sql" in result.stderr
    assert complaint in result.stderr
    assert all(words in (home.root / "page.html").read_text() for words in ("Context growth", "bad.sql"))


def test_an_unknown_name_or_an_unwritable_page_is_one_error(home, cli):
    assert "Choose spend, cache" in cli("dashboard", "nope").stderr
    assert "Cannot write" in cli("dashboard", "--html", f"{__file__}/page.html").stderr


@pytest.mark.parametrize("chart", ["bar", "hbar", "line"])
@pytest.mark.parametrize(
    "rows",
    [
        [("a", 0)],
        [("a", -1), ("b", None), (None, 2), ("c", float("nan"))],
        [(step, step * 1e-9) for step in range(1000)],
        [("a", f"series {n}", n) for n in range(20)],
        [(MARKUP, MARKUP, 1), ("", "b", 1e18)],
    ],
)
def test_any_rows_make_a_chart_with_no_script_or_style(chart, rows):
    [svg] = draw(PanelData(Panel(MARKUP, chart), ["x", "y", "z"][: len(rows[0])], rows)).charts
    assert "series" in svg
    assert not [word for word in ("<script", "<style", "style=", "<img", "href") if word in svg]


def drawn(chart, columns, rows):
    return draw(PanelData(Panel("", chart), columns, rows))


def tooltips(columns, rows, chart="bar"):
    """Of each chart that the rows make."""
    return [re.findall("<title>(.*?)</title>", svg) for svg in drawn(chart, columns, rows).charts]


def test_points_are_never_summed_and_units_never_share_an_axis():
    rows = [(datetime(2026, 1, 1, 9, 0, second), 0.5, 20) for second in (1, 2, 2)]
    assert tooltips(["at", "cost_usd", "duration_ms"], rows, "line") == [
        [f"2026-01-01 09:00:0{second} · {figure}" for second in (1, 2, 2)]
        for figure in ("cost: $0.5000", "duration: 20 ms")
    ]


def test_bars_have_their_names_or_the_chart_says_how_many_do():
    names = [f"support-agent-{number}" for number in range(40)]
    few, many = (drawn("bar", ["agent", "runs"], [(name, 1) for name in names[:most]]) for most in (5, 40))
    assert (re.findall(r">(support-agent-\d+)</text>", few.charts[0]), few.notes) == (names[:5], [])
    assert "room for 20 of the 40 names" in many.notes[0]


def test_no_number_column_is_dropped_in_silence():
    rows = [("Monday", "clerk", 3, 7)]
    assert tooltips(["day", "agent", "runs", "errors"], rows) == [["Monday · clerk: 3"], ["Monday · clerk: 7"]]
    assert drawn("scatter", ["name", "x", "y", "z"], [("a", 1, 2, 3)]).notes == ["The chart leaves out z."]


@pytest.mark.parametrize(
    ("chart", "mark"), [("bar", r'<rect x="([\d.]+)"[^>]*height="[1-9][^>]*"rect '), ("line", r'cx="([\d.]+)"')]
)
@pytest.mark.parametrize(
    "axis", [[date(2026, 1, day) for day in (1, 2, 11)], ["2026-01", "2026-02", "2026-11"], [1, 2, 11]], ids=str
)
def test_times_and_numbers_lie_to_scale(chart, mark, axis):
    [svg] = drawn(chart, ["when", "runs"], [(each, 1) for each in axis]).charts
    first, second, last = map(float, re.findall(mark, svg))
    assert (last - first) / (second - first) == pytest.approx(10, rel=0.03)


@pytest.mark.parametrize("chart", ["bar", "hbar", "line", "scatter"])
@pytest.mark.parametrize("extreme", [-1e99, 1e99, 5e-324])
def test_extreme_values_are_drawn_with_short_labels(chart, extreme):
    [svg] = drawn(chart, ["name", "x", "y"], [("a", 1, extreme), ("b", extreme, 0)]).charts
    assert max(map(len, re.findall(r">([^<]+)</text>", svg))) < 12


def test_a_scatter_chart_names_each_point():
    tips = tooltips(["variant", "cost_usd", "pass_pct"], [("main", 2, 90), ("free", None, 50)], "scatter")
    assert tips == [["main · pass: 90.0%, cost: $2.00"]]


def test_years_and_ids_are_not_grouped_like_amounts():
    cells = [cell(*pair) for pair in (("year", 2026), ("order_id", 123456), ("runs", 123456), ("tokens", 2026))]
    assert cells == ["2026", "123456", "123,456", "2,026"]


def test_a_chart_has_its_newest_days_and_says_what_it_leaves_out(home, cli):
    days = "SELECT DATE '2026-01-01' + d::INT AS day, 'agent ' || n, 1 FROM range(60) a(d), range(20) b(n)"
    write(
        home,
        "long.sql",
        f"-- panel: Days\n-- chart: bar\n{days} ORDER BY day;\n"
        "-- panel: Bars\n-- chart: hbar\nSELECT range, 1 FROM range(20); -- a note\n"
        "-- panel: Words\n-- chart: line\nSELECT 'a', 'b';\n"
        "-- panel: Rows\nFROM range(1001);\n"
        "-- panel: Pivot\nPIVOT (SELECT 'a' AS agent, 2026 AS year) ON agent USING max(year);",
    )
    assert cli("dashboard", "long", "--html", home.root / "page.html").exit_code == 0
    page = (home.root / "page.html").read_text()
    for words in ("<title>2026-03-01 · ", "first 15 of 20", "There is no chart", "more than 1,000 rows", ">2026<"):
        assert words in page


def test_a_file_that_is_not_read_as_a_dashboard_is_named(home, cli):
    write(home, "mine.sql.txt", OWN)
    assert "mine.sql.txt is left out" in cli("dashboard").stderr


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_page_stands_alone_in_light_and_dark(home, cli):
    from playwright.sync_api import sync_playwright

    for day in range(3):
        record(home, [3000], agent="<img src=x onerror=alert(1)>", time=NOON + day * 86_400)
    path = home.root / "page.html"
    assert cli("dashboard", "--html", str(path)).exit_code == 0
    backgrounds, noise = set(), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("console", lambda message: noise.append(message.text))  # where a refused style would show
        page.on("request", lambda request: noise.append(request.url))
        page.goto(path.as_uri())
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        bar = page.locator(".chart .series rect").first
        assert bar.evaluate("bar => getComputedStyle(bar).fill") == "rgb(76, 126, 243)"
        assert bar.bounding_box()["height"] > 100
        assert (page.locator("h1").count(), page.locator("img, script").count()) == (len(SHIPPED), 0)
    assert (len(backgrounds), noise) == (2, [path.as_uri()])
