"""`make fleet-check`: several home folders, a real S3 server, Spark and a FastAPI service. See docs/fleet.md."""

import http.client
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pyspark.sql import SparkSession

import harness
from checks.fleet.s3 import BUCKET, S3, free_ports
from harness.store import schema
from harness.testing import ScriptedModel, call

ROOT = Path(__file__).parents[2]
MACHINE = Path(__file__).with_name("machine.py")
TALKER = MACHINE.with_name("talker.py")
CASSETTES, TABLES = f"s3://{BUCKET}/cassettes", f"s3://{BUCKET}/tables"
NAMES = ("web", "batch", "edge")
SPEND = "SELECT {day}, model, count(*), sum(cost_usd) FROM model_calls GROUP BY 1, 2"


def move(body):
    if len(body["messages"]) > 1:
        return "Take a coat."
    return call("book_table" if "Book" in str(body["messages"]) else "get_weather", city="Oslo")


class Fleet:
    def __init__(self, root, s3, model_url):
        self.root, self.s3 = root, s3
        self.model = {"ANTHROPIC_BASE_URL": model_url, "ANTHROPIC_API_KEY": "scripted"}
        self.runs = {}  # the status of each, by machine

    def environment(self, name, **more):
        ours = re.compile(r"(ANTHROPIC|OTEL|HARNESS|AWS)_")
        others = {key: value for key, value in os.environ.items() if not ours.match(key)}
        return others | self.s3.environment | {"HARNESS_HOME": str(self.root / name)} | more

    def python(self, name, *args, status=0, **more):
        ran = subprocess.run(
            [sys.executable, *args], env=self.environment(name, **more), capture_output=True, text=True
        )
        assert ran.returncode == status, ran.stderr
        return ran

    def harness(self, name, *args, **how):
        return self.python(name, "-m", "harness", *args, **how)

    def work(self, name, *days_ago):
        ran = self.python(name, MACHINE, name, *map(str, days_ago), HARNESS_SHIP_TO=CASSETTES, **self.model)
        self.runs.setdefault(name, {}).update(map(str.split, ran.stdout.splitlines()))
        return ran

    def ask(self, name, query):
        with harness.connect(self.root / name) as db:
            return db.sql(query).fetchall()


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    server = S3(tmp_path_factory.mktemp("s3"))
    server.start()
    yield server
    server.stop()


@pytest.fixture(scope="module")
def fleet(s3, tmp_path_factory):
    """Three machines have worked for three days. One did part of its work, and exited, while the server was down."""
    with ScriptedModel(move).serve() as model_url:
        fleet = Fleet(tmp_path_factory.mktemp("homes"), s3, model_url)
        fleet.work("web", 2, 1, 0), fleet.work("batch", 2, 1, 0)
        s3.stop()
        assert "Not yet shipped to s3://agents/cassettes: 6 cassettes" in fleet.work("edge", 2, 1).stderr
        s3.start()
        fleet.work("edge", 0)
        fleet.harness("office", "import", CASSETTES)
        yield fleet


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as session:
        yield session


def test_every_run_arrives_once_whatever_the_outage(fleet):
    everywhere = {run_id: status for runs in fleet.runs.values() for run_id, status in runs.items()}
    assert len(everywhere) == len(fleet.s3.versions("cassettes")) == 27
    assert "0 cassettes; 27 already here" in fleet.harness("office", "import", CASSETTES, "--since", "1h").stderr
    assert "0 cassettes; 0 already here" in fleet.harness("office", "import", CASSETTES, "--since", "2999-01-01").stderr
    assert sorted(fleet.ask("office", "SELECT run_id, status FROM runs")) == sorted(everywhere.items())


def test_a_failure_on_one_machine_replays_on_another(fleet):
    """With no key and no model, from the cassette alone and against today's agent."""
    failed = next(run_id for run_id, status in fleet.runs["edge"].items() if status == "failed")
    shutil.copytree(fleet.root / "web", fleet.root / "web-again")
    fleet.harness("web-again", "replay", failed, status=2)
    fleet.harness("web-again", "import", CASSETTES, "--since", "1d")
    for agent in ([], ["--agent", f"{MACHINE}:agent"]):
        replayed = json.loads(fleet.harness("web-again", "replay", failed, *agent, "--format", "json").stdout)
        assert replayed["status"] == "failed"
    assert "booking service in Oslo is down" in fleet.harness("web-again", "why", failed, "--format", "json").stdout


def test_sparks_spend_equals_duckdbs(fleet, spark, tmp_path):
    def export(name):
        return fleet.harness(name, "export", "--parquet", TABLES).stderr

    fleet.harness("batch", "score", next(iter(fleet.runs["batch"])), "resolved", "false", HARNESS_SHIP_TO=CASSETTES)
    assert "Added 1 score" in fleet.harness("office", "import", CASSETTES).stderr
    with ThreadPoolExecutor() as pool:
        assert all("Exported 9 runs" in said for said in pool.map(export, NAMES))
        written = fleet.s3.versions("tables")
        assert "Removed 6 runs" in fleet.harness("web", "prune", "--older-than", "12h").stdout
        assert all("Exported 0 runs" in said for said in pool.map(export, [*NAMES, "office"]))
    assert fleet.s3.versions("tables") == written

    for table in fleet.s3.download("tables", tmp_path).iterdir():
        spark.read.parquet(str(table)).createTempView(table.name)
    for table in schema.tables():
        rows = spark.table(table).collect() if spark.catalog.tableExists(table) else []
        assert [(len(rows),)] == fleet.ask("office", f"SELECT count(*) FROM {table}"), table
    assert spark.sql("SELECT count(*) FROM runs WHERE tags['machine'] = 'edge'").first()[0] == 9

    theirs = sorted(map(tuple, spark.sql(SPEND.format(day="to_date(started_at)")).collect()))
    ours = sorted(fleet.ask("office", SPEND.format(day="(started_at AT TIME ZONE 'UTC')::DATE")))
    print("\nday, model, calls, Spark's dollars, DuckDB's dollars")
    for (day, model, calls, usd), (*_, our_usd) in zip(theirs, ours, strict=True):
        print(f"{day}  {model:18} {calls:3}  {usd:.6f}  {our_usd:.6f}")
    assert len(ours) >= 6 and all(usd > 0 for *_, usd in ours)
    assert theirs == [(*row, pytest.approx(usd, abs=1e-12)) for *row, usd in ours]


def test_a_conversation_arrives_in_parts_while_it_goes_on_and_whole_after_a_flush(fleet):
    url = f"s3://{BUCKET}/chat"
    environment = fleet.environment("chat", HARNESS_SHIP_TO=url, **fleet.model)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, TALKER], env=environment, **pipes) as talker:
        first = talker.stdout.readline().strip()
        assert sum("/parts/" in key for key in fleet.s3.versions("chat")) == 2 + 2
        fleet.harness("reader", "import", url)
        assert fleet.ask("reader", "SELECT count(*), sum(value) FROM runs JOIN scores USING (run_id)") == [(3, 3)]
    assert sorted(Path(key).name for key in fleet.s3.versions("chat")) == [f"{first}.jsonl", f"{first}.scores"]
    assert "0 cassettes; 1 already here" in fleet.harness("reader", "import", url).stderr


def test_a_wrong_key_is_a_clear_error(fleet):
    for command in (["import", CASSETTES], ["export", "--parquet", TABLES]):
        said = fleet.harness("office", *command, status=2, AWS_SECRET_ACCESS_KEY="wrong").stderr
        assert "credentials" in said and "Traceback" not in said


def test_the_documented_service_ships_before_it_exits(fleet, tmp_path):
    page = (ROOT / "docs" / "fleet.md").read_text(encoding="utf-8")
    (tmp_path / "service.py").write_text(re.search(r"# service\.py\n.*?(?=```)", page, re.DOTALL)[0])
    [port] = free_ports(1)
    environment = fleet.environment("service", HARNESS_SHIP_TO=f"s3://{BUCKET}/service", **fleet.model)
    command = [sys.executable, "-m", "uvicorn", "service:app", "--port", str(port)]
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True) as service:
        try:
            assert any("Uvicorn running" in line for line in service.stderr)
            with fleet.s3.frozen():
                connection = http.client.HTTPConnection("127.0.0.1", port)
                connection.request("POST", "/ask?question=Oslo%3F&customer=acme")
                answer = json.load(connection.getresponse())
                service.terminate()
                with pytest.raises(subprocess.TimeoutExpired):
                    service.wait(2)
            service.wait(30)
        finally:
            service.kill()
    shutil.rmtree(fleet.root / "service")
    fleet.harness("support", "import", f"s3://{BUCKET}/service")
    assert fleet.ask("support", "SELECT run_id, output FROM runs") == [(answer["run_id"], "Take a coat.")]
