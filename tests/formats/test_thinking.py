import pytest

from harness.formats import FORMATS
from harness.formats.thinking import split_thinking
from tests.formats.reading import events, read
from tests.formats.samples.openai import chunk

TAGGED = [
    ("<think>Hm.</think>Yes.", "Hm.", "Yes."),
    ("\n<think>Hm <b>.</think>\n\nYes, <think> is a tag.", "Hm <b>.", "Yes, <think> is a tag."),
    ("<thought>Hm.</thought>Yes.", "Hm.", "Yes."),
    ("[THINK]Hm.[/THINK]Yes.", "Hm.", "Yes."),
    ("<think></think>\n\nYes.", "", "Yes."),
    ("<think>Hm, and th", "Hm, and th", ""),
    (" <thin ice>", "", " <thin ice>"),
    ("<", "", "<"),
    ("Write </think> to close it.", "", "Write </think> to close it."),
    ("So:\n```\n</think>\n```", "", "So:\n```\n</think>\n```"),
]


@pytest.mark.parametrize(("text", "thinking", "answer"), [*TAGGED, ("Hm.\n</think>\n\nYes.", "Hm.", "Yes.")])
def test_thinking_in_the_text_is_shown_as_thinking(text, thinking, answer):
    assert split_thinking(text) == (thinking, answer)
    for wire in FORMATS.values():
        shown = [(part.kind, part.text) for part in wire.readable_parts(wire.assistant(text, []))]
        assert shown == [each for each in (("thinking", thinking), ("text", answer)) if each[1]]
        assert [part.text for part in wire.readable_parts(wire.user(text))] == [text]


@pytest.mark.parametrize(("text", "thinking", "answer"), TAGGED)
def test_it_streams_as_thinking_wherever_the_chunks_part(text, thinking, answer):
    for size in (1, 3, 100):
        deltas = {"thinking": [], "text": []}
        chunks = (chunk(content=text[start : start + size]) for start in range(0, len(text), size))
        read(
            "openai", events(*chunks, chunk("stop")), on_delta=lambda kind, piece, seen=deltas: seen[kind].append(piece)
        )
        assert ("".join(deltas["thinking"]), "".join(deltas["text"])) == (thinking, answer)
