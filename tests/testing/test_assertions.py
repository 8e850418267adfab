import pytest

from harness import Price
from harness.testing import Fault, Reply, call, expect
from tests.scenes import echo, scripted


def other() -> None:
    pass


@pytest.fixture
def run():
    moves = [call("echo", text="a"), call("other"), call("echo", text="b"), "Done."]
    return scripted(*moves, tools=[echo, other], price=Price(1000, 1000)).run("Go")


def test_what_holds_passes(run):
    checked = expect(run.id).completed().called("echo", text="b").called_in_order("other", "echo")
    checked = checked.called_exactly("echo", "other", "echo").steps_at_most(4).tokens_under(5000).cost_under(5)
    assert checked.prefix_is_stable() is checked


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (
            lambda that: that.called("echo", text="c"),
            r'a call to echo\(text="c"\). The calls were:\n  echo\(text="a"\)',
        ),
        (lambda that: that.never_called("other"), "no call to other"),
        (lambda that: that.never_called("ohter"), "no tool 'ohter'"),
        (lambda that: that.called_in_order("other", "other"), "other, then other"),
        (lambda that: that.called_exactly("echo"), "exactly: echo"),
        (lambda that: that.steps_at_most(3), "it took 4"),
        (lambda that: that.tokens_under(10), "under 10 tokens"),
        (lambda that: that.cost_under(0.01), r"under \$0.0100, but it cost"),
    ],
)
def test_what_does_not_hold_fails_clearly(run, check, message):
    with pytest.raises(AssertionError, match=message):
        check(expect(run))


def test_an_unknown_cost_is_under_no_bound():
    with pytest.raises(AssertionError, match="no known price"):
        expect(scripted(Reply("Done.", usage={})).run("Go")).cost_under(100)


def test_a_failed_run_did_not_complete():
    with pytest.raises(AssertionError, match="it is failed: authentication_error"):
        expect(scripted(Fault(401)).run("Go")).completed()


def test_answered_compares_a_typed_answer_as_json():
    run = scripted('{"urgent": true}', output_type={"type": "object"}).run("Go")

    expect(run).answered({"urgent": True})
    with pytest.raises(AssertionError, match=r'\+  "urgent": true'):
        expect(run).answered({"urgent": False})
