import asyncio
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

import harness
from harness import SetupError
from harness.evals import Case, Eval
from harness.examples import remembering
from harness.testing import ScriptedModel, call
from harness.toolbox import Memory
from harness.toolbox.memory.embedding import DEFAULT_MODEL
from harness.toolbox.memory.store import NoteStore, SandboxNotes
from tests.scenes import outcome, results, scripted

PEANUTS = "Peanuts make my throat swell"
OTHERS = ["I cycle to work", "My daughter plays the cello", "I love Thai food", "Book aisle seats for me"]
ANN, BOB = "ann@example.invalid", "bob@example.invalid"


def letters(texts):
    return [[1 + text.lower().count(letter) for letter in "aeinoprst"] for text in texts]


def texts(notes):
    return [note.text for note in notes]


@pytest.fixture
def memory(tmp_path):
    return Memory(tmp_path / "notes", per="user", embed=letters)


def test_the_real_model_finds_a_note_by_meaning_from_another_process_and_never_anothers(tmp_path):
    memory = Memory(tmp_path, per="user")
    agent = replace(remembering.agent, model=ScriptedModel([call("remember", text=PEANUTS), "Noted."]), tools=[memory])
    assert results(agent.run(remembering.PROMPT, tags={"user": ANN}))[0].output == "Remembered."
    memory.add(OTHERS, ANN)
    memory.add("I have food allergies", BOB)

    cached = sys.modules["huggingface_hub"].try_to_load_from_cache(DEFAULT_MODEL, "tokenizer.json")
    program = (
        "import json, sys; from harness.toolbox import Memory;"
        "found = Memory(sys.argv[1], per='user', embed=sys.argv[2]).search('food allergies', sys.argv[3]);"
        "print(json.dumps([note.text for note in found])); assert 'torch' not in sys.modules"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path, Path(cached).parent, ANN])

    found = json.loads(printed)
    assert found[0] == PEANUTS and set(found) == {PEANUTS, *OTHERS}


def test_a_replay_needs_neither_the_model_nor_the_store(memory, tmp_path):
    memory.add(PEANUTS, ANN)
    run = scripted(call("recall", query="peanuts"), "Avoid them.", tools=[memory]).run("Go", tags={"user": ANN})
    shutil.rmtree(tmp_path / "notes")

    replayed = scripted(tools=[Memory(tmp_path / "notes", per="user", embed="nowhere")]).replay(run.id)

    assert json.loads(results(replayed)[0].output)[0]["note"] == PEANUTS
    assert not (tmp_path / "notes").exists()


def test_masked_people_stay_apart_and_a_fork_that_knows_only_the_mask_is_refused(memory, tmp_path):
    def agent(*moves):
        return scripted(*moves, "Done.", tools=[memory], mask=[r"\b\w+@[\w.]+"])

    saved = agent(call("remember", text=PEANUTS)).run("Go", tags={"user": ANN})
    other = agent(call("recall", query=PEANUTS)).run("Go", tags={"user": BOB})
    fork = agent([call("recall", query=PEANUTS), call("remember", text="x")]).fork(harness.load(saved.id), 1)

    assert results(other)[0].output == "Nothing is saved yet."
    assert [(each.error, "masked form" in each.output) for each in results(fork)] == [("refused", True)] * 2
    assert texts(memory.notes(ANN)) == [PEANUTS]
    assert ANN.encode() not in (tmp_path / "notes" / "notes.sqlite").read_bytes()


@pytest.mark.parametrize("tags", [None, {"user": ""}, {"user": None}, {"team": "a"}])
def test_without_the_tag_both_tools_refuse(memory, tags, tmp_path):
    run = scripted([call("remember", text="x"), call("recall", query="x")], "Sorry.", tools=[memory]).run(
        "Go", tags=tags
    )

    assert [each.error for each in results(run)] == ["refused"] * 2
    assert not (tmp_path / "notes").exists()


def test_notes_are_listed_and_deleted_and_kept_once_and_without_keys(memory, tmp_path):
    memory.add([PEANUTS, "My key is sk-ant-" + "a1" * 20, PEANUTS], 7)
    peanuts, key = memory.notes("7")

    memory.delete(peanuts)

    assert memory.notes(7) == memory.search(PEANUTS, 7) == [key] and key.text == "My key is «masked»"
    assert PEANUTS.encode() not in (tmp_path / "notes" / "notes.sqlite").read_bytes()
    with pytest.raises(SetupError, match="notes or their ids"):
        memory.delete(key.text)
    memory.delete(memory.notes(7))
    assert memory.notes(7) == []
    assert not (tmp_path / "notes").stat().st_mode & 0o007
    with pytest.raises(SetupError, match="tag 'user'"):
        memory.notes()


@pytest.mark.parametrize(
    "other", [lambda texts: [row[::-1] for row in letters(texts)], lambda texts: [[1]] * len(texts)]
)
def test_a_store_of_another_embedder_is_refused(memory, other, tmp_path):
    memory.add(PEANUTS, ANN)
    changed = Memory(tmp_path / "notes", per="user", embed=other)

    run = scripted(call("recall", query="x"), tools=[changed]).run("Go", tags={"user": ANN})

    assert outcome(run) == ("failed", "tool_fatal") and "another embedder" in run.detail
    with pytest.raises(SetupError, match="another embedder"):
        changed.add("x", ANN)
    assert texts(changed.notes(ANN)) == [PEANUTS]


@pytest.mark.parametrize("in_sandbox", [False, True])
def test_a_note_with_a_vector_of_zeros_comes_last(tmp_path, in_sandbox):
    known = {"east": [1, 0], "north": [0, 1], "west": [-1, 0]}
    unknown = [f"word {n}" for n in range(40)]

    def embed(texts):
        return [known.get(text, [0, 0]) for text in texts]

    store = NoteStore(tmp_path, embed)
    store.add(ANN, [*unknown[:20], "west", *unknown[20:], "north"])
    store = SandboxNotes(store, embed) if in_sandbox else store
    store.add(ANN, ["east", "nonsense"])

    assert texts(store.nearest(ANN, "east", 2)) == ["east", "north"]
    assert texts(store.nearest(ANN, "east", 5)) == ["east", "north", "west", *unknown[:2]]
    assert len(store.nearest(ANN, "nonsense", 5)) == 5
    assert store.nearest("somebody else", "east", 5) == []


def test_many_writers_at_once_lose_nothing_even_in_a_new_store(tmp_path):
    async def hosted(texts):
        return letters(texts)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: Memory(tmp_path / "notes", embed=hosted).add(f"Note {n}"), range(16)))

    assert len(Memory(tmp_path / "notes", embed=letters, results=20).search("Note")) == 16


def test_mistakes_are_named(tmp_path, memory):
    (tmp_path / "notes.sqlite").write_bytes(os.urandom(5000))
    mistakes = {
        "a vector of numbers for each": lambda: Memory(tmp_path / "a", embed=lambda text: [0.5, 1]).add("x"),
        "it has no tokenizer.json": lambda: Memory(tmp_path / "a", embed=tmp_path).add("x"),
        "not a database": lambda: Memory(tmp_path, embed=letters).notes(),
        "1 to 2,000 characters": lambda: memory.add("x" * 2001, ANN),
        "no per=": lambda: Memory(tmp_path).notes(ANN),
    }
    for said, mistake in mistakes.items():
        with pytest.raises(SetupError, match=said):
            mistake()


def test_an_objects_address_opens_nobodys_notes(memory):
    run = scripted(call("remember", text=PEANUTS), "Sorry.", tools=[memory]).run("Go", tags={"user": object()})
    assert (results(run)[0].error, "identifies nobody" in results(run)[0].output) == ("refused", True)


async def test_an_async_embedder_runs_on_the_callers_loop(tmp_path):
    loops = set()

    async def embed(texts):
        loops.add(asyncio.get_running_loop())
        return letters(texts)

    moves = call("remember", text=PEANUTS), call("recall", query="nuts"), "Done."
    run = await scripted(*moves, tools=[Memory(tmp_path, embed=embed)]).arun("Go")
    assert (loops, PEANUTS in results(run)[1].output) == ({asyncio.get_running_loop()}, True)


def test_an_embedder_that_raises_fails_the_run(tmp_path):
    def embed(texts):
        raise ConnectionError("refused")

    run = scripted(call("remember", text=PEANUTS), "Noted.", tools=[Memory(tmp_path, embed=embed)]).run("Go")
    assert (run.reason, results(run)[0].output) == ("tool_fatal", "ConnectionError: refused")


def test_trials_and_forks_read_the_real_notes_and_write_only_their_own(tmp_path):
    def answer(body):
        moves = [call("recall", query="x"), call("remember", text=PEANUTS), call("recall", query=PEANUTS), "Done."]
        return moves[len(body["messages"]) // 2]

    memory = Memory(tmp_path, embed=letters)
    agent = scripted(answer, tools=[memory])
    real = agent.run("Go")
    memory.delete(memory.notes())
    memory.add(OTHERS[0])

    trials = Eval("notes", [Case("one", "Go")], {"ran": lambda trial: True}).run(agent, repeat=2, concurrency=1).trials
    for run in (*(trial.run for trial in trials), agent.fork(real, 1)):
        first, _, second = (str(result.output) for result in results(run))
        assert (OTHERS[0] in first, PEANUTS in first) == (True, False)
        assert second.index(PEANUTS) < second.index(OTHERS[0])
    assert texts(memory.notes()) == [OTHERS[0]]
