"""What an execution will run and be held to. All that can be refused is refused here, before anything is spent."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

from harness.cassette.mask.masker import Masker
from harness.core.errors import SetupError
from harness.core.formatting import count, shorten
from harness.core.home import Home
from harness.core.ids import new_run_id
from harness.evals.baselines import choose_baseline, import_baseline, of_variant, require_comparable
from harness.evals.cases import Case, content_hashes
from harness.evals.hashing import CodeOf, as_in_9ccd37e, by_text, stable_hash
from harness.evals.manifest import Gate, Manifest
from harness.evals.midway import ForkPoint, require_permission
from harness.evals.programs import ProgramAgent, TrialAgent, loop_of, version_of
from harness.reports.quality.queries import Execution, executions, trial_runs
from harness.runtime.agent import Agent, runners
from harness.runtime.wiring import Caller
from harness.store.database import connect

MAX_TRIALS = 1_000_000


class EvalOptions(TypedDict, total=False):
    variant: str | None  # by default the model's name
    repeat: int | None  # trials of each case: by default 1, or in a resume as many as before
    only: Collection[str]  # the names of the cases to run
    concurrency: int
    budget_usd: float | None  # for all that this call spends, judges too
    resume: bool
    rerun: bool  # in a resume, start a trial anew although its tools may have changed something
    baseline: str | None
    gate: Collection[str]  # the scores to compare with the baseline; by default all
    minimum: Mapping[str, float]  # the least mean of a score
    live_tools: Collection[str] | bool  # those that may change something, in trials that start in a recorded run
    keep: bool  # as a baseline to commit
    tags: Mapping[str, object]


@dataclass(frozen=True)
class Plan:
    execution: str
    suite: str
    variant: str
    cases: list[Case]
    hashes: Mapping[str, str]  # by the case's name
    repeat: int
    tags: Mapping[str, object]  # for every trial
    is_resumed: bool
    rerun: bool
    baseline: Execution | None
    compared: list[str]
    held_to: Gate
    keep: bool
    fork_points: Mapping[str, ForkPoint]  # by name, of the cases that start in a recorded run


def make_plan(
    suite: str,
    cases: Sequence[Case],
    hashes: Mapping[str, str],
    scores: list[str],
    agent: TrialAgent,
    options: EvalOptions,
) -> Plan:
    _check(options, agent, scores)
    variant = options.get("variant") or (agent.name if isinstance(agent, ProgramAgent) else agent.endpoint.name)
    only = _among(options.get("only", ()), hashes, f"{suite} has no case")
    chosen = [case for case in cases if case.name in only or not only]
    if not chosen:
        raise SetupError(f"{suite} has no cases.")
    points = {case.name: ForkPoint.of(case) for case in chosen if case.run}
    if isinstance(agent, ProgramAgent):
        for case in chosen:
            agent.asked(case)
    for point in points.values():
        require_permission(agent, options.get("live_tools", ()), point.run)
    if options.get("live_tools") and not any(case.run for case in cases):
        raise SetupError("--live-tools is for cases that start in a recorded run. These cases run every tool.")
    setup, home, masker = _setup_hash(agent, hashes), Home.find(), Masker(Caller().masks_for(loop_of(agent)))
    old_hashes = content_hashes(cases, as_in_9ccd37e)

    def known() -> list[Execution]:
        with connect(home) as db:
            return [each for each in executions(db) if each.suite in (suite, masker.label(suite))]

    execution, repeat, resumed, baseline, earlier = new_run_id(), options.get("repeat") or 1, None, None, Gate()
    if options.get("resume"):
        setups = setup, _setup_hash(agent, old_hashes, as_in_9ccd37e)
        resumed = _to_resume(of_variant(known(), variant, masker), variant, setups)
        execution, repeat = resumed.id, (resumed.planned or 0) // len(cases)
        if options.get("repeat") not in (None, repeat):
            raise SetupError(f"That execution has {count(repeat, 'trial')} of each case. Leave --repeat out.")
        earlier = Manifest.load(execution, home).held_to
    gate = _among(options.get("gate") or earlier.get("gate", ()), scores, "There is no score")
    compared, minimum = gate or scores, earlier.get("minimum", {}) | dict(options.get("minimum", {}))
    _among(minimum, scores, "There is no score")
    if baseline_name := options.get("baseline") or earlier.get("baseline"):
        import_baseline(suite, baseline_name, home)
        baseline = choose_baseline([each for each in known() if each.id != execution], baseline_name, suite, masker)
    if old_hashes != hashes:
        latest = max(reversed(known()), key=lambda each: each.is_complete, default=None)
        hashes = _as_stored(hashes, old_hashes, [each for each in (resumed, baseline, latest) if each])
    if baseline:
        require_comparable(baseline, compared, {hashes[case.name] for case in chosen}, repeat)
    held_to = Gate(baseline=baseline_name and masker.label(baseline_name), gate=gate, minimum=minimum)
    if len(cases) * repeat > MAX_TRIALS:
        raise SetupError(f"An execution may have at most {MAX_TRIALS:,} trials, not {len(cases) * repeat:,}.")
    tags = {
        **options.get("tags", {}),
        "eval.suite": suite,
        "eval.variant": variant,
        "eval.execution": execution,
        "eval.planned": len(cases) * repeat,
        "eval.setup": setup,
    }
    resume, rerun, keep = options.get("resume", False), options.get("rerun", False), options.get("keep", False)
    return Plan(
        execution, suite, variant, chosen, hashes, repeat, tags, resume, rerun, baseline, compared, held_to, keep,
        points,
    )  # fmt: skip


def _check(options: EvalOptions, agent: object, scores: list[str]) -> None:
    if unknown := options.keys() - EvalOptions.__annotations__:
        raise TypeError(
            f"There is no option {min(unknown)!r}. The options are: {', '.join(EvalOptions.__annotations__)}."
        )
    if not isinstance(agent, Agent | ProgramAgent):
        raise SetupError(f"An eval runs a harness.Agent, not {agent!r:.80}.")
    if len(runners) > 1:
        raise SetupError("An eval's trials are live runs, so its test takes no cassette marker.")
    if hidden := [name for name in scores if Masker(Caller().masks_for(loop_of(agent))).identifier(name) != name]:
        raise SetupError(f"A mask would hide the name of the score {hidden[0]!r}. Give the scorer another name.")
    repeat, budget, minimum = options.get("repeat"), options.get("budget_usd"), options.get("minimum", {})
    if not (repeat is None or (isinstance(repeat, int) and repeat > 0)):
        raise SetupError(f"repeat must be a whole number of 1 or more, not {repeat!r}.")
    if not (budget is None or 0 < budget < math.inf):
        raise SetupError(f"A budget must be more than 0 dollars, not {budget!r}.")
    for name in _among(minimum, scores, "There is no score"):
        if not math.isfinite(minimum[name]):
            raise SetupError(f"The minimum of {name} must be a number, not {minimum[name]}.")
    if options.get("gate") and not options.get("baseline"):
        raise SetupError("--gate chooses the scores to compare with a baseline, so it needs --baseline.")
    if options.get("rerun") and not options.get("resume"):
        raise SetupError("--rerun starts an execution's unfinished trials anew, so it needs --resume.")
    if options.get("keep") and options.get("only"):
        raise SetupError("Only a complete execution can be kept as a baseline. Leave --case out.")


def _among(wanted: Collection[str], known: Collection[str], complaint: str) -> list[str]:
    names = [wanted] if isinstance(wanted, str) else list(wanted)
    if unknown := [name for name in names if name not in known]:
        raise SetupError(f"{complaint} called {unknown[0]!r}, only: {shorten(', '.join(known), 300)}.")
    return names


def _setup_hash(agent: TrialAgent, hashes: Mapping[str, str], code_of: CodeOf = by_text) -> str:
    """Of what must not change within an execution."""
    return stable_hash([version_of(agent), sorted(hashes.values())], code_of)


def _as_stored(hashes: Mapping[str, str], old: Mapping[str, str], earlier: Sequence[Execution]) -> dict[str, str]:
    """A case keeps the hash that it has in the first of these executions, so that its trials pair in every report."""
    with connect() as db:
        stored = [{case_hash for case_hash, _ in trial_runs(db, each.id)} for each in earlier]
    return {
        name: next((each for found in stored for each in (new, old[name]) if each in found), new)
        for name, new in hashes.items()
    }


def _to_resume(candidates: Sequence[Execution], variant: str, setups: Collection[str]) -> Execution:
    if not candidates:
        raise SetupError(f"There is no execution of the variant {variant!r} to resume. Leave --resume out.")
    if candidates[-1].setup not in setups:
        raise SetupError(
            f"The cases, or the agent's model, prompt or tools, have changed since the last execution of {variant!r} "
            "began, so its trials would not be alike. Leave --resume out."
        )
    return candidates[-1]
