"""Run a program as if we were not there: it has our terminal, gets our signals, and gives its exit status."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import tempfile
import termios
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from harness.core.errors import SetupError

PATIENCE = 2.0  # seconds for a program to end by itself once it must stop, and again once it is told to

_STDERR_BYTES = 2**16  # of its end that are kept, which is also as much as a pipe holds
_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)


@dataclass(frozen=True)
class Program:
    command: Sequence[str]
    cwd: Path | None = None
    env: Mapping[str, str] = field(default_factory=dict)  # beyond ours
    stdin: str | None = None  # None leaves it ours
    quiet: bool = False  # what it prints is returned, and not shown
    must_stop: threading.Event = field(default_factory=threading.Event, compare=False)  # for another thread to set


@dataclass(frozen=True)
class Exit:
    status: int  # negative if a signal ended it
    stdout: str  # of a quiet program
    stderr: str  # its end
    was_shown: bool = False


def program_name(command: Sequence[str]) -> str:
    """A name for the run: the script or module that an interpreter is given, or else the executable."""
    if "-m" in command[1:-1]:
        return command[command.index("-m") + 1]
    return Path(next((word for word in command[1:4] if os.path.isfile(word)), command[0])).stem  # noqa: PTH113


def run_program(program: Program, variables: Mapping[str, str], must_stop: Callable[[], object]) -> Exit:
    with ExitStack() as stack:
        caught = stack.enter_context(_caught_signals())
        stdin, stdout = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))
        stdin.write((program.stdin or "").encode())
        stdin.seek(0)
        with _watched_stderr(shows=not program.quiet) as (stderr, its_end):
            try:
                process = subprocess.Popen(
                    program.command,
                    cwd=program.cwd,
                    env={**os.environ, **program.env, **variables},
                    stdin=None if program.stdin is None else stdin,
                    stdout=stdout if program.quiet else None,
                    stderr=stderr,
                    close_fds=False,
                )
            except OSError as error:
                raise SetupError(f"Cannot run {program.command[0]!r}: {error.strerror}.") from None
            while not (must_stop() or program.must_stop.is_set() or _ends(process, within=0.05)):
                while caught:
                    process.send_signal(caught.pop(0))
            for stop in (process.terminate, process.kill):
                if not _ends(process, within=PATIENCE):
                    stop()
            status = process.wait()
        stdout.seek(0)
        return Exit(status, stdout.read().decode(errors="replace"), its_end.decode(errors="replace"), not program.quiet)


def shell_status(status: int) -> int:
    return 128 - status if status < 0 else status


def _ends(process: subprocess.Popen[bytes], within: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(within)
    return process.returncode is not None


@contextmanager
def _watched_stderr(*, shows: bool) -> Iterator[tuple[int, bytearray]]:
    """A descriptor for the program's stderr, which is a terminal if ours is, and the end of what is written to it."""
    ours, theirs = _terminal_like(2) if shows and os.isatty(2) else os.pipe()
    end, is_over = bytearray(), threading.Event()

    def copy() -> None:
        last_reads = 32  # a child that outlives the program may write for ever
        while last_reads and (not (was_over := is_over.is_set()) or select.select([ours], [], [], 0)[0]):
            last_reads -= was_over
            if select.select([ours], [], [], 0.02)[0]:
                end.extend(chunk := os.read(ours, _STDERR_BYTES))
                del end[:-_STDERR_BYTES]
                with suppress(OSError):  # nobody reads ours any more
                    while shows and chunk:
                        chunk = chunk[os.write(2, chunk) :]

    thread = threading.Thread(target=copy, name="harness-stderr", daemon=True)
    thread.start()
    try:
        yield theirs, end
    finally:
        is_over.set()
        thread.join()
        os.close(ours)
        os.close(theirs)


def _terminal_like(terminal: int) -> tuple[int, int]:
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, termios.tcgetwinsize(terminal))
    input_modes, output_modes, *others = termios.tcgetattr(theirs)
    termios.tcsetattr(theirs, termios.TCSANOW, [input_modes, output_modes & ~termios.OPOST, *others])  # ours does that
    return ours, theirs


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
