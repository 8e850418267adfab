"""The picnic planner for a model with no native tool calls: it writes each call as JSON in its text."""

from dataclasses import replace

from harness.examples import picnic

PROMPT = picnic.PROMPT

agent = replace(picnic.agent, name="picnic-text", model="deepseek:deepseek-chat", protocol="text")
