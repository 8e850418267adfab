"""Ready-made tools. An extra is imported only when its tool runs, so a replay needs none."""

from harness.toolbox.arithmetic import calculate

__all__ = ["calculate"]
