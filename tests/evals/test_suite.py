import asyncio
import time
from collections import Counter
from dataclasses import dataclass, replace

import pytest

import harness
from harness import Agent, Context, Limits, Price, SetupError, tool
from harness.evals import Case, Eval, Score, contains
from harness.reports.quality.report import quality
from harness.testing import Fault, Reply, ScriptedModel, call

A_DOLLAR = {"input_tokens": 1_000_000, "output_tokens": 0}
CASES = [Case(name, f"Say {name}.", expected=name) for name in ("ash", "birch", "cedar")]


def said_last(body):
    content = body["messages"][-1]["content"]
    return content if isinstance(content, str) else content[-1].get("text", "a tool's result")


def parrot(move=lambda prompt: None, **options):
    """Repeats the prompt for a dollar, unless `move` gives another move."""
    model = ScriptedModel(lambda body: move(said_last(body)) or Reply(said_last(body), usage=A_DOLLAR))
    return Agent(model, price=Price(1, 1), retries=0, **options)


def groups(name):
    with harness.connect() as db:
        report = quality(db, name, "variant")
    return {group.name: (group.trials, group.unscored, group.mean) for group in report.groups}, report.notes


def test_trials_are_tagged_conversations_with_real_tools_and_deps_of_their_own():
    @tool
    def refund(ctx: Context[list], order: int) -> str:
        """Refunds an order."""
        ctx.deps.append(order)
        return "ok"

    def shop(case):
        yield (orders := [])
        closed.append(orders)

    def refunded(trial) -> bool:
        return trial.deps == trial.case.expected

    async def turns(trial):
        return Score(len(trial.runs), "Fewer would do.", at="1")

    def user(trial):
        return "Hello." if not trial.runs else "Refund." if trial.output == "Hello." else None

    cases = [
        Case("late", "Refund.", expected=[7], tags={"kind": "short"}),
        Case("chat", turns=["Hello.", "Refund."], expected=[7]),
        Case("played", user=user, expected=[7]),
        Case("endless", "Hello.", user=lambda trial: "Hello.", max_turns=3, expected=[7]),
    ]
    agent, closed = parrot(lambda prompt: prompt == "Refund." and call("refund", order=7), tools=[refund]), []
    report = Eval("refunds", cases, [refunded, turns], deps=shop).run(agent, variant="cheap", repeat=2, concurrency=1)

    results = [{"refunded": passed, "turns": turns} for passed, turns in ((1, 1), (1, 2), (1, 2), (0, 3))]
    assert [trial.run.scores for trial in report.trials] == results * 2
    assert [trial.run.id for trial in report.trials] == sorted(trial.run.id for trial in report.trials)
    assert closed == [[7], [7], [7], []] * 2
    tags = report.trials[4].run.events[0].tags
    named = {"suite": "refunds", "variant": "cheap", "execution": report.execution, "case": "late", "trial": "2"}
    assert tags.items() >= {"kind": "short", **{f"eval.{name}": value for name, value in named.items()}}.items()
    assert [(group.score, group.mean, group.pass_all) for group in report.raise_for_status().groups] == [
        ("refunded", 0.75, [0.75, 0.75]),
        ("turns", 2, None),
    ]


def test_the_agents_own_faults_fail_and_all_others_are_unscored_with_their_reason():
    @tool
    def wait() -> str:
        """Waits."""
        return str(time.monotonic())

    @tool(approval=True)
    def pay() -> str:
        """Pays."""
        return "Paid."

    def lenient(trial):
        return True

    def brittle(trial):
        return {"fine": True}[trial.output]

    def length(trial):
        return float("nan") if trial.output == "odd" else len(trial.runs)

    def deps(case):
        return 1 / (case.name != "no deps")

    helper = Agent(ScriptedModel(lambda body: Fault(529)), name="helper", retries=0).as_tool()
    moves = {"loops": call("wait"), "outage": Fault(529), "waits": call("pay"), "delegates": call("helper", task="Go.")}
    agent = parrot(moves.get, tools=[wait, pay, helper], limits=Limits(steps=1))
    cases = [Case(name, name) for name in ("fine", "loops", "odd", "outage", "waits", "delegates", "no deps")]
    report = Eval("faults", cases, [lenient, brittle, length], deps=deps).run(agent, variant="main")
    _, loops, odd, *cut_off = report.trials

    assert loops.run.scores == {"lenient": 0, "brittle": 0, "length": 1}
    assert "stopped (steps)" in loops.scores["lenient"].comment
    assert odd.run.scores == {"lenient": 1}
    assert ["KeyError: 'odd'" in odd.unscored["brittle"], "finite" in odd.unscored["length"]] == [True, True]
    for trial, why in zip(cut_off, ("529", "approve=", "529", "ZeroDivisionError"), strict=True):
        assert (trial.scores, [why in reason for reason in trial.unscored.values()]) == ({}, [True] * 3)
    assert [(group.trials, group.unscored) for group in report.groups] == [(3, 4), (2, 5), (2, 5)]
    with pytest.raises(AssertionError, match="5 of 7 planned trials went unscored"):
        report.raise_for_status()


def test_a_budget_stops_it_and_a_resume_pays_only_for_the_rest():
    suite, agent = (
        Eval("trees", [*CASES, Case("long", turns=["One.", "Two."], expected="Two")], [contains]),
        parrot(system=lambda ctx: "Old."),
    )
    suite.run(parrot(lambda prompt: "No."), variant="main")

    stopped = suite.run(agent, variant="main", repeat=2, budget_usd=4, concurrency=1)
    assert [len(trial.scores) for trial in stopped.trials] == [1, 1, 1, 0, 0, 0, 0, 0]
    assert (stopped.trials[3].run.reason, len(agent.model.requests), stopped.passed) == ("budget", 4, False)
    standing, (note,) = groups("contains")
    assert (standing, "finished 3 of the suite's 8 trials, so an earlier one stands" in note) == (
        {"main": (4, 0, 0)},
        True,
    )

    with pytest.raises(SetupError, match="have changed"):
        suite.run(replace(agent, system=lambda ctx: "New."), variant="main", resume=True)
    resumed = suite.run(agent, variant="main", resume=True).raise_for_status()
    assert (resumed.execution, len(agent.model.requests), resumed.groups[0].cost_usd) == (stopped.execution, 11, 11)
    assert groups("contains") == ({"main": (8, 0, 1)}, [])


async def test_after_an_interruption_a_finished_conversation_is_scored_and_not_run_again():
    @dataclass
    class Answer:
        word: str

    async def typed(trial):
        await asyncio.sleep(0 if reached.is_set() or trial.case.name == "ash" else reached.set() or 60)
        return trial.output == Answer("x")

    agent, reached = parrot(lambda prompt: '{"word": "x"}', output_type=Answer), asyncio.Event()
    suite = Eval("trees", CASES, [typed])
    running = asyncio.create_task(suite.arun(agent, concurrency=1))
    await reached.wait()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running

    report = await suite.arun(agent, resume=True)
    assert (report.variant, report.groups[0].mean, report.passed) == ("scripted", 1, True)
    assert Counter(map(said_last, agent.model.requests)) == {case.prompt: 1 for case in CASES}


def test_scorers_apply_to_runs_that_exist_and_spare_a_score_that_needed_deps():
    def stocked(trial):
        return trial.deps == "shop"

    def short(trial):
        return len(trial.output) < len(trial.case.expected or "") + 6

    agent = parrot()
    report = Eval("trees", CASES, [stocked], deps=lambda case: "shop").run(agent)
    live = agent.run("Thanks.", after=agent.run("Hello."))
    first, other = Eval("trees", CASES, [stocked, short]).score([report.trials[0].run.id, live.id])

    assert (first.run.scores, "deps" in first.unscored["stocked"]) == ({"stocked": 1, "short": 1}, True)
    assert (other.case.turns, other.run.scores, len(agent.model.requests)) == (["Hello.", "Thanks."], {"short": 0}, 5)


def test_scoring_again_neither_loses_a_score_nor_judges_half_a_conversation():
    def user(trial):
        raise ConnectionError

    def right(trial):
        return True

    report = Eval("trees", [*CASES[:2], Case("half", "Hi.", user=user)], [right]).run(parrot())
    today = [CASES[0], replace(CASES[1], expected="beech"), report.trials[2].case]
    again = Eval("trees", today, {"right": lambda trial: 1 / 0}).score(trial.run for trial in report.trials)

    for trial, why in zip(again, ("ZeroDivisionError", "edited", "cut off"), strict=True):
        assert why in trial.unscored["right"]
    assert [trial.run.scores for trial in again] == [{"right": 1}, {"right": 1}, {}]


@dataclass
class Word:
    word: str


@pytest.mark.parametrize(
    ("options", "answer"), [({"output_type": Word}, Word("x7")), ({"mask": [r"\d"]}, '{"word": "x7"}')]
)
def test_scoring_again_never_judges_an_answer_that_storing_changed(options, answer):
    scorers = {"right": lambda trial: trial.run.output == answer, "new": lambda trial: trial.output == answer}
    agent = parrot(lambda prompt: '{"word": "x7"}', **options)
    [trial] = Eval("trees", CASES[:1], {"right": scorers["right"]}).run(agent).trials
    [again] = Eval("trees", CASES[:1], scorers).score([trial.run.id])
    assert (trial.run.scores, again.unscored.keys()) == ({"right": 1}, {"right", "new"})


def test_a_baseline_with_unscored_trials_never_lets_the_gate_pass():
    def flaky(trial):
        return {"ash": True}[trial.case.name]

    suite, wrong = Eval("trees", CASES, [contains]), parrot(lambda prompt: "No.")
    good = suite.run(parrot(), variant="main", repeat=2)
    Eval("trees", CASES, {"contains": flaky}).run(parrot(), variant="main")
    Eval("trees", CASES, [flaky]).score(trial.run for trial in good.trials)

    assert suite.run(wrong, variant="pr", baseline="main", repeat=2).comparisons[0].cases == 3
    with pytest.raises(SetupError, match="lacks 'flaky' for 4 trials"):
        Eval("trees", CASES, [flaky]).run(wrong, variant="pr", baseline="main")


def test_an_outage_in_any_run_that_a_trial_starts_leaves_it_unscored_until_a_resume():
    @tool(read_only=True)
    def ask() -> str:
        """Asks."""
        return str(other.run("Well?").output)

    def right(trial) -> bool:
        return trial.case.name != "scorer" or other.run("Right?").output == "Right?"

    def user(trial):
        return other.run(" " + trial.output).output

    cases = [Case("tool", "Ask."), Case("user", "Hi.", user=user, max_turns=2), Case("scorer", "Hi.")]
    suite, agent = Eval("outages", cases, [right]), parrot({"Ask.": call("ask")}.get, tools=[ask])
    other = parrot(lambda prompt: Fault(529))
    assert ["529" in trial.unscored["right"] for trial in suite.run(agent).trials] == [True] * 3

    other, asked = parrot(), len(agent.model.requests)
    assert (suite.run(agent, resume=True).groups[0].mean, len(agent.model.requests) - asked) == (1, 4)


def test_a_failed_clean_up_is_reported_and_what_fails_the_gate_is_not_kept():
    def deps(case):
        yield
        if case.name == "ash":
            raise OSError("busy")

    kept = Eval("trees", CASES, [contains]).run(parrot(), keep=True).kept
    before = kept.read_bytes()
    untidy = Eval("trees", CASES, [contains], deps=deps).run(parrot(), keep=True)
    low = Eval("trees", CASES, [contains]).run(parrot(lambda prompt: "No."), keep=True, minimum={"contains": 1})

    assert (untidy.groups[0].trials, untidy.passed, "ash: OSError: busy" in untidy.checks[-1].message) == (
        3,
        False,
        True,
    )
    assert (kept.read_bytes(), low.notes) == (before, ["It was not kept, since it failed the gate."])


def test_masks_change_no_score_and_keep_cases_apart(home):
    names = ("ann@example.com", "bob@example.com")
    suite = Eval("mail", [Case(name, f"Write to {name}.", expected=names[0]) for name in names], {"top1": contains})
    agent = parrot(mask=[r"\w+@example\.com", r"\d+"])
    suite.run(agent, variant="v1", repeat=3)
    report = suite.run(agent, variant="v2", baseline="v1", repeat=3)

    assert ([group.mean for group in report.groups], report.comparisons[0].cases) == ([0.5, 0.5], 2)
    assert [path for path in home.root.rglob("*") if path.is_file() and b"@example" in path.read_bytes()] == []


@pytest.mark.parametrize(
    ("attempt", "told"),
    [
        (lambda: Case("empty", " "), "needs text"),
        (lambda: Case("both", "Hi.", turns=["Hi."]), "both a prompt and turns"),
        (lambda: Case("text", turns="Hi."), "needs a list"),
        (lambda: Eval("twice", CASES * 2, [contains]), "2 cases are called 'ash'"),
        (lambda: Eval("nameless", CASES, [lambda trial: True]), "has none"),
        (lambda: Eval("shared", CASES, [contains], deps={}), "a function of the case"),
        (lambda: Eval("trees", CASES, {"top 3": contains}).run(parrot(mask=[r"\d"])), "A mask would hide"),
        (lambda: Eval("trees", CASES, [contains]).run(parrot(), only=["oak"]), "no case called 'oak'"),
        (lambda: Eval("trees", CASES, [contains]).run(parrot(), minimum={"typo": 1}), "no score called 'typo'"),
        (lambda: Eval("trees", CASES, [contains]).run(parrot(), budget_usd=float("nan")), "more than 0"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(attempt, told, home):
    with pytest.raises(SetupError, match=told):
        attempt()
    assert list(home.runs.glob("*.jsonl")) == []


def test_a_budget_cannot_be_kept_without_a_price(moves):
    with pytest.raises(SetupError, match="needs a price"):
        Eval("trees", CASES, [contains]).run(Agent("unheard-of"), budget_usd=1)
