"""Run a program as if we were not there: it has our terminal, gets our signals, and gives its exit status."""

from __future__ import annotations

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.core.errors import SetupError

PATIENCE = 2.0  # seconds for a program to end by itself once it must stop, and again once it is told to

_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)


def program_name(command: Sequence[str]) -> str:
    """A name for the run: the script or module that an interpreter is given, or else the executable."""
    if "-m" in command[1:-1]:
        return command[command.index("-m") + 1]
    return Path(next((word for word in command[1:4] if os.path.isfile(word)), command[0])).stem  # noqa: PTH113


def run_program(command: Sequence[str], variables: dict[str, str], must_stop: Callable[[], object]) -> int:
    """Returns the program's exit status, which is negative if a signal ended it."""
    with _caught_signals() as caught:
        try:
            process = subprocess.Popen(command, env=os.environ | variables, close_fds=False)
        except OSError as error:
            raise SetupError(f"Cannot run {command[0]!r}: {error.strerror}.") from None
        while not (must_stop() or _ends(process, within=0.05)):
            while caught:
                process.send_signal(caught.pop(0))
        for stop in (process.terminate, process.kill):
            if not _ends(process, within=PATIENCE):
                stop()
        return process.wait()


def shell_status(status: int) -> int:
    return 128 - status if status < 0 else status


def _ends(process: subprocess.Popen[bytes], within: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(within)
    return process.returncode is not None


@contextmanager
def _caught_signals() -> Iterator[list[int]]:
    """Collects the signals to pass on to the program. One that we ignore, as under nohup, is not collected."""
    caught: list[int] = []

    def catch(number: int, frame: object) -> None:
        if not (number in _FROM_THE_KEYBOARD and _has_the_keyboard()):  # the terminal has signalled us both
            caught.append(number)

    catchable = _PASSED_ON if threading.current_thread() is threading.main_thread() else ()
    before = {
        number: signal.signal(number, catch) for number in catchable if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _has_the_keyboard() -> bool:
    with suppress(OSError), Path("/dev/tty").open("rb") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
