"""Test agents with no provider: a scripted model, and assertions about runs. The pytest plugin loads by itself."""

from harness.testing.assertions import expect
from harness.testing.script import Fault, Reply, call
from harness.testing.scripted import ScriptedModel

__all__ = ["Fault", "Reply", "ScriptedModel", "call", "expect"]
