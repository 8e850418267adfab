import json

import pytest

from harness.core.values import Failure
from harness.events import ModelFailed, ModelReplied
from harness.traffic.conversations import Conversations
from harness.traffic.requests import RequestReader


def weather(call_id):
    return [{"type": "tool_use", "id": call_id, "name": "get_weather", "input": {"city": "Oslo"}}]


def place(conversations, *contents, reply=None, cut=False):
    """Sends the user's and the model's contents in turn, and gives the step its reply."""
    messages = [{"role": ("user", "assistant")[n % 2], "content": each} for n, each in enumerate(contents)]
    step = conversations.place(RequestReader().read("anthropic", json.dumps({"messages": messages}).encode(), ""))
    if reply:
        result = {"id": "", "message": {"role": "assistant", "content": reply}}
        failure = Failure("interrupted", "")
        conversations.finish(step, ModelFailed(failure, **result) if cut else ModelReplied("end_turn", **result))
    return step


# What was asked and answered, the next request, and whether that goes on with it: for many clients, and for one.
@pytest.mark.parametrize(
    ("asked", "reply", "sent", "among_many", "in_one_program"),
    [
        ("Hi", "Hello.", ["Hi", "Hello.", "More"], True, True),
        ("Hi", "Hello.\n", ["Hi", [{"type": "text", "text": "Hello."}], "More"], True, True),
        ("Hi", "<think>Greet.</think>Hello.", ["Hi", "Hello.", "More"], True, True),
        ("Hi", weather("a"), ["Hi", weather("a"), "Sunny"], True, True),
        ("Hi", weather("a"), ["Hi", weather("resp_1:a"), "Sunny", "A reply of the program's own.", "More"], True, True),
        ("Hi", "Hello.", ["Hi", "Good day, Bo.", "More"], False, False),
        ("Hi", weather("a"), ["Hi", "Good day, Bo.", "More"], False, False),
        ("Hi", weather("a"), ["Hi", weather("b"), "Sunny"], False, True),
        ("Hi", '{"say": "Hello"} Done.', ["Hi", '{"say":"Hello"}', "More"], False, True),
        ("Hi", "Hello.", ["Hi", "Hello.", "More", "A reply from elsewhere.", "Still more"], False, True),
        ("Hi", "Hello.", ["Good evening", "Hello.", "More"], False, True),
        ("Context: a\nWhere is it?", "Sent.", ["Where is it?", "Sent.", "Context: b\nThanks"], True, True),
        ("Hi", weather("a"), ["A summary", weather("a"), "Sunny"], True, True),
    ],
)
def test_a_shared_opening_or_reply_is_no_proof(asked, reply, sent, among_many, in_one_program):
    for many_clients, expected in ((True, among_many), (False, in_one_program)):
        conversations = Conversations(many_clients=many_clients)
        first = place(conversations, asked, reply=reply)
        assert (place(conversations, *sent).conversation is first.conversation) == expected


def test_each_of_two_clients_with_one_opening_keeps_its_own_conversation():
    conversations = Conversations(many_clients=True)
    ann, bo = (place(conversations, "Hi", reply=reply) for reply in ("Hello, Ann.", "Hello, Bo."))
    assert place(conversations, "Hi", "Hello, Bo.", "More").after is bo
    assert place(conversations, "Hi", "Hello, Ann.", "More").after is ann


@pytest.mark.parametrize(("reply", "is_a_branch"), [("Hello.", False), (weather("a"), True)])
def test_only_a_reply_with_call_ids_can_be_answered_twice(reply, is_a_branch):
    conversations = Conversations(many_clients=True)
    first = place(conversations, "Hi", reply=reply)
    place(conversations, "Hi", reply, "One thing", reply="Yes.")
    assert (place(conversations, "Hi", reply, "Another").after is first) == is_a_branch


def test_a_client_that_closed_a_stream_goes_on_with_the_part_that_it_read():
    conversations = Conversations(many_clients=True)
    first = place(conversations, "A story", reply="Once upon a time", cut=True)
    assert place(conversations, "A story", "Long ago", "Shorter").after is None
    assert place(conversations, "A story", "Once upon", "Shorter").after is first
