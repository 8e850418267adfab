"""A run's span tree and its single steps, as the terminal shows them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len
from rich.text import Text

from harness.analysis.changes import request_change, settings
from harness.analysis.timeline import ApprovalRow, Overview, SpanRow, approvals, overview, timeline
from harness.analysis.transcript import Step, arguments, is_incomplete, is_stated, reply_parts, signature, stop_detail
from harness.cassette.calls import ModelAttempt, ToolAttempt
from harness.cassette.recording import Recording
from harness.cassette.scores import RunScore
from harness.cassette.scores_file import scores_of
from harness.cli.output import STATUS_STYLES, diff_text, score_text, text
from harness.core.formatting import count, dollars, duration, shorten
from harness.core.jsonio import Json, dumps
from harness.core.values import Tokens, sum_known
from harness.formats import FORMATS
from harness.formats.base import Part, as_text

_KIND_STYLES = {"agent": "bold", "model": "blue", "tool": "magenta", "own": "dim"}
_ROLE_STYLES = {"user": "green", "assistant": "blue"}
_UNNAMED = "the model"
_LACKS = {"requests": "exact requests", "content": "messages", "usage": "token counts"}
_BESIDE_LABEL = 62  # the columns that the figures of a span take


def run_view(run: Recording, width: int = 120) -> Text:
    return lines([headline(overview(run)), run_body(run, width)])


def run_body(run: Recording, width: int) -> Text:
    """The run's totals, prompt, span tree, approvals, answer and scores."""
    facts = overview(run)
    lacks = ", ".join(_LACKS.get(each, each) for each in run.started.lacks)
    return lines(
        [
            text(totals(facts), "dim"),
            text(f"Forked from {facts.parent_run_id} at step {facts.forked_at}", "dim") if facts.forked_at else None,
            text(f"Its source does not give: {lacks}.", "dim") if lacks else None,
            *prompt_lines(run),
            Text(),
            span_tree(run, width),
            Text(),
            *_inner_runs(run),
            *map(_approval, approvals(run)),
            *answer_lines(run),
            _labelled("Ended", facts.detail) if facts.detail else None,
            *score_lines(scores_of(run).values()),
        ]
    )


def prompt_lines(run: Recording) -> Iterator[Text]:
    """Another program may send more of the user's messages in one run, before its prompt and after."""
    if run.started.foreign and run.model_attempts:
        skip = run.earlier.history.length if run.earlier else run.started.history.length
        yield from (_labelled("Prompt", said) for said in _user_texts(run, run.started.history.messages(skip)))
    yield _labelled("Prompt", shorten(as_text(run.started.prompt), 400))
    if run.started.foreign and run.model_attempts:
        later = run.model_attempts[-1].request.history.messages(skip=run.started.history.length + 1)
        yield from (_labelled("Then", said) for said in _user_texts(run, later))


def answer_lines(run: Recording, *, brief: bool = False) -> Iterator[Text]:
    if run.output not in (None, ""):
        answer = run.output if isinstance(run.output, str) else dumps(run.output)
        yield _labelled("Answer", shorten(answer, 400) if brief else answer)
    if run.started.foreign and run.model_attempts:
        last = run.history.messages(skip=run.model_attempts[-1].request.history.length)
        yield from (_labelled("Left unanswered", said) for said in _user_texts(run, last))


def _user_texts(run: Recording, messages: list[Json]) -> list[str]:
    parts = (part for message in messages for part in FORMATS[run.model_attempts[-1].request.api].parts(message))
    return [shorten(part.text, 400) for part in parts if (part.role, part.kind) == ("user", "text")]


def headline(facts: Overview, name: str | None = None) -> Text:
    status = text(f"{facts.status} ({facts.reason})", STATUS_STYLES[facts.status])
    return Text("  ").join([text(facts.agent, "bold"), text(name or facts.run_id), status])


def score_lines(scores: Iterable[RunScore]) -> Iterator[Text]:
    for score in scores:
        scorers = ", ".join(record.who for record in score.records if record.who)
        remarks = [f"by {scorers}" if scorers else "", shorten(score.unscored or score.comment, 300)]
        shown = score_text(score.name, score.value, score.passed, score.model_labelled)
        yield Text.assemble(("Score: ", "bold"), shown, text("".join(f" · {each}" for each in remarks if each), "dim"))


def totals(facts: Overview) -> str:
    cost = dollars(facts.cost_usd, facts.unpriced_calls)
    counts = [count(facts.steps, "step"), count(facts.tool_calls, "tool call"), usage(facts.tokens)]
    return " · ".join(filter(None, [*counts, cost, "" if facts.duration_ms is None else duration(facts.duration_ms)]))


def usage(tokens: Tokens) -> str:
    return "" if tokens.input is None else f"{tokens.all_input:,} in, {tokens.output or 0:,} out"


def span_tree(run: Recording, width: int = 120) -> Text:
    """A line for each span. Laid out by hand, since a table of 2,000 rows takes Rich a second."""
    rows = timeline(run)
    labels = [
        Text.assemble(
            (branch, "dim"), text(f"{row.at} " if row.at else "", "dim"), text(row.label, _KIND_STYLES[row.kind])
        )
        for row, branch in zip(rows, _branches(rows), strict=True)
    ]
    label_width = min(max(label.cell_len for label in labels), max(width - _BESIDE_LABEL, 34))
    figures = [_figures(row, run.is_timed) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*figures, strict=True)]
    for row, label, cells in zip(rows, labels, figures, strict=True):
        label.truncate(label_width, overflow="ellipsis", pad=True)
        label.append("".join(f"  {cell:>{size}}" for cell, size in zip(cells, widths, strict=True) if size))
        label.append(text(f"  {shorten(row.outcome, 40)}", "red" if row.status == "error" else "dim"))
        label.rstrip()
    return lines(labels)


def step_view(step: Step, *, whole: bool = True) -> Text:
    """What a step sent and got back. Unless `whole`, the request is cut to what is new since the step before."""
    request = step.attempt.request
    before = None if whole or not step.previous else step.previous.attempt.request
    change = request_change(before, request)
    shown: list[Text | None] = [text(f"Step {step.at} of {step.agent}" + (", copied" if step.copied else ""), "bold")]
    shown += [text(note, "yellow") for note in step.notes]
    shown.append(_heading(f"Sent to {request.model or _UNNAMED}"))
    if before is None:
        shown += [_labelled(name, value, "dim") for name, value in settings(request).items() if name != "model"]
    for setting in change.settings:
        shown += [text(f"{setting.field} changed:", "yellow"), diff_text(setting.diff)]
    if change.shared or change.removed:
        gone = f", {len(change.removed):,} rewritten or dropped" if change.removed else ""
        shown.append(text(f"[{count(change.shared, 'message')} as before{gone}]", "dim"))
    shown += [_part(part) for message in change.added for part in FORMATS[request.api].readable_parts(message)]
    for attempt in step.attempts:
        shown += _answer(attempt)
    for tool in step.tools:
        shown += _tool(tool)
    return lines(shown)


def lines(parts: Iterable[Text | None]) -> Text:
    joined = Text("\n").join(part for part in parts if part is not None)
    joined.rstrip()
    return joined


def _branches(rows: Sequence[SpanRow]) -> list[str]:
    """The lines of the tree. Worked out from the bottom, where it is known which siblings are still to come."""
    branches: list[str] = []
    continues: list[bool] = []  # by depth
    for row in reversed(rows):
        continues = (continues + [False] * row.depth)[: row.depth]
        trunk = "".join("│  " if more else "   " for more in continues[:-1])
        branches.append(trunk + ("├─ " if continues[-1] else "└─ ") if continues else "")
        continues[-1:] = [True]
    return branches[::-1]


def _inner_runs(run: Recording) -> Iterator[Text]:
    costs = defaultdict[tuple[str, str], list[float | None]](list)
    for call in run.inner_spend:
        costs[call.at, call.inner_run_id].append(call.cost_usd)
    for (at, run_id), each in costs.items():
        spent = dollars(sum_known(each), each.count(None))
        yield text(f"Call {at} started run {run_id}, which spent {spent} on top of this run's own.")


def _approval(row: ApprovalRow) -> Text:
    remarks = [row.state + (f" by {row.who}" if row.who else ""), shorten(row.note, 200)]
    return _labelled("Approval", " · ".join(filter(None, [f"{row.at} {signature(row.call)}", *remarks])))


def _figures(row: SpanRow, is_timed: bool) -> tuple[str, str, str]:
    cost = dollars(row.cost_usd) + ("+" if row.unpriced_calls else "") if row.cost_usd is not None else ""
    unpriced = "no price" if row.unpriced_calls else ""
    took = duration(row.duration_ms) if is_timed else ""
    return took, usage(row.tokens), "copied" if row.copied else cost or unpriced


def _took(attempt: ModelAttempt | ToolAttempt) -> str:
    return duration(attempt.duration_ms) if attempt.is_timed else ""


def _answer(attempt: ModelAttempt) -> Iterator[Text]:
    what = "Summary" if attempt.request.purpose == "summary" else "Reply"
    if attempt.failed:
        outcome = f"failed with {attempt.failed.failure.kind}"
    else:
        outcome = (attempt.reply.stop_reason or "") if attempt.reply else "none came"
    figures = [outcome, usage(attempt.tokens), dollars(attempt.cost_usd), _took(attempt)]
    if is_stated(attempt):
        figures.append("priced by the provider")
    if is_incomplete(attempt):
        figures.append("the stream ended before its final count, so it cost more than this")
    yield _heading(f"{what} from {attempt.model or _UNNAMED}", figures)
    yield from map(_part, reply_parts(attempt))
    if why := attempt.failed.failure.message if attempt.failed else stop_detail(attempt):
        yield text(why, "red")


def _tool(tool: ToolAttempt) -> Iterator[Text]:
    result = tool.finish.result if tool.finish else None
    yield _heading(f"Tool {tool.start.at} {tool.start.call.name}", [result.error if result else None, _took(tool)])
    if result:
        yield text(as_text(result.output), "red" if result.error else "")
    if result and result.traceback:
        yield text(result.traceback.rstrip(), "dim")


def _part(part: Part) -> Text:
    style = _ROLE_STYLES.get(part.role, "cyan")
    if part.call:
        return _labelled(f"{part.role} calls {part.call.name} [{part.call.id}]", arguments(part.call), style)
    if part.result:
        return _labelled(
            f"{'error' if part.result.error else 'result'} [{part.call_id or part.call_name}]", part.text, "magenta"
        )
    if use := part.server:
        found = [f"{source.title} {source.url}".strip() for source in use.sources] or [shorten(use.output or "", 600)]
        label = f"provider {'fails in' if use.failed else 'runs'} {use.name}"
        return _labelled(label, "\n".join(filter(None, [use.query, *found])), "magenta")
    body = part.text if part.kind in ("text", "thinking") else shorten(dumps(part.block), 300)
    body += "".join(dict.fromkeys(f"\n[cites {each.source.url or each.source.title}]" for each in part.citations))
    return _labelled(part.role + (" thinks" if part.kind == "thinking" else ""), body, style)


def _labelled(label: str, value: str | Json, style: str = "bold") -> Text:
    """Later lines are indented, so that recorded text cannot pass for a label."""
    body = value if isinstance(value, str) else dumps(value)
    return Text.assemble(text(f"{label}: ", style), text(body.replace("\n", "\n  ")))


def _heading(title: str, figures: Iterable[str | None] = ()) -> Text:
    return Text.assemble("\n", text(title, "bold underline"), text("".join(f" · {f}" for f in figures if f), "dim"))
