"""Stand-ins for a provider, each in a process of its own so that its CPU is not counted.

Run as a script, this serves the task of ../shared/bench in every wire format, and prints its port.
"""

from __future__ import annotations

import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ANTHROPIC_ONLY = Path(__file__).parents[2] / "shared" / "bench" / "scripted_server.py"  # quick on long histories
EVERY_FORMAT = Path(__file__)


@contextmanager
def serving(script: Path) -> Iterator[str]:
    with subprocess.Popen([sys.executable, str(script)], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield f"http://127.0.0.1:{server.stdout.readline().strip()}"
        finally:
            server.terminate()


def main() -> None:
    from harness.testing import ScriptedModel, call

    def move(body: object) -> object:
        model.requests.clear()
        text = str(body)
        steps, done = int(re.findall(r"steps=(\d+)", text)[0]), len(re.findall(r"""['"]k\d+['"]""", text))
        return call("lookup", key=f"k{done}") if done < steps else f"done {done}"

    model = ScriptedModel(move)
    with model.serve() as url:
        print(url.rpartition(":")[2], flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
