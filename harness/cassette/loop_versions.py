"""What each `loop_version` means.

A request records the version of the loop that sent it, and a replay follows that version's rules. So a fix to the loop
never changes how an earlier cassette replays. For such a fix, add a rule and a version, and freeze a cassette that
needs the old rule.
"""

from __future__ import annotations

from typing import NamedTuple


class LoopRules(NamedTuple):
    """The defaults are today's."""

    cleans_replies: bool = True  # thinking is cut from a reply's text, and wrapped tool arguments are unwrapped
    takes_last_json: bool = True  # a typed answer is the JSON that ends the reply, and not a draft before it
    checks_summaries: bool = True  # a summary that is empty or cut off is asked for again
    drops_foreign_settings: bool = True  # a model of another format is not sent settings written for the first
    notes_masks: bool = True  # an event says which mask hid each text
    interprets_replies: bool = True  # an unfinished turn goes on, a bad one is tried again, and speech is an answer


RULES = {
    0: LoopRules(
        cleans_replies=False,
        takes_last_json=False,
        checks_summaries=False,
        drops_foreign_settings=False,
        notes_masks=False,
        interprets_replies=False,
    ),
    1: LoopRules(interprets_replies=False),
    2: LoopRules(),
}
LOOP_VERSION = max(RULES)


def rules_of(loop_version: int) -> LoopRules:
    """A later release's cassette gets the latest rules that this one knows."""
    return RULES.get(loop_version) or RULES[LOOP_VERSION]
