import harness
from harness.testing import Reply, call
from tests.cassette.test_frozen import FROZEN
from tests.scenes import scripted


def test_two_recordings_of_the_same_behaviour_read_the_same(cli):
    def view(thinking):
        agent = scripted(Reply(call("echo", text="a\nb"), thinking=thinking), "Done.\x1b", "Again.", system="Be brief.")
        kept = harness.keep(agent.run("And?", after=agent.run("Go")), "chat", force=True)
        return cli("textconv", kept).stdout

    lines = view("Hm.").splitlines()

    assert lines == view("Let me see.").splitlines()
    assert lines[:4] == ["run 1: agent", "  prompt: Go", "  model: scripted", "  system: Be brief."]
    assert lines[lines.index("  step 1") :] == [
        "  step 1",
        '    calls echo: {"text": "a\\nb"}',
        "      result: a",
        "        | b",
        "  step 2",
        "    says: Done.\\x1b",
        "  completed (answered): Done.\\x1b",
        "",
        "run 2: agent, after run 1",
        "  prompt: And?",
        "  step 1",
        "    says: Again.",
        "  completed (answered): Again.",
    ]


def test_every_frozen_cassette_has_a_view_and_a_damaged_file_is_shown_as_it_is(cli, tmp_path):
    others = {*FROZEN.rglob("cases.jsonl"), *FROZEN.rglob("traces/**/*.jsonl"), *FROZEN.rglob("parts/*.jsonl")}
    for path in sorted(set(FROZEN.rglob("*.jsonl")) - others):
        view = cli("textconv", path).stdout
        assert view.startswith("run 1: ") and harness.load(path).id not in view, path
    (conflict := tmp_path / "conflict.jsonl").write_text("<<<<<<< HEAD\n")
    shown = cli("textconv", conflict)
    assert (shown.exit_code, shown.stdout) == (0, "<<<<<<< HEAD\n")
