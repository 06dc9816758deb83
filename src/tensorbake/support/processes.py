"""Do work in a forked process, so that a crash becomes a message that names its cause."""

import contextlib
import functools
import gc
import mmap
import os
import signal
import struct
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from tensorbake.errors import UserError

R = TypeVar("R")

NOTE = struct.Struct("1000s")
PR_SET_PDEATHSIG = 1
SECONDS_BETWEEN_LOOKS = 0.25

# Set in a child process: shared memory that names its current item and the running user code.
_notes: mmap.mmap | None = None


def working_on(subject: str) -> None:
    if _notes is not None:
        NOTE.pack_into(_notes, 0, subject.encode(errors="replace"))


def now_running(code: str) -> None:
    if _notes is not None:
        NOTE.pack_into(_notes, NOTE.size, code.encode(errors="replace"))


class Child(Generic[R]):
    """Runs `work` in a forked process, which starts at once and prints to standard error."""

    def __init__(self, work: Callable[[], R], subject: str, consolation: str = "") -> None:
        import multiprocessing

        context = multiprocessing.get_context("fork")
        self._subject, self._consolation = subject, consolation
        self._notes = mmap.mmap(-1, 2 * NOTE.size)
        self.receiver, sender = context.Pipe(duplex=False)
        arguments = work, self._notes, sender, os.getpid()
        self._process = context.Process(target=_serve, args=arguments)
        self._process.start()
        sender.close()

    def is_done(self, seconds: float = 0) -> bool:
        """Also checks for death, because a dead child's own children may keep its pipe open."""
        return self.receiver.poll(seconds) or not self._process.is_alive()

    def result(self) -> R:
        """Return the work's result, or raise its exception. Call this only once `is_done`."""
        result: R
        try:
            if not self.receiver.poll():
                raise EOFError
            error, result = self.receiver.recv()
        except EOFError:
            raise self._crash() from None
        if error:
            raise error
        return result

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self.receiver.close()

    def _crash(self) -> UserError:
        self._process.join()
        status = self._process.exitcode or 0
        subject, code = (
            note.rstrip(b"\0").decode(errors="replace") for (note,) in NOTE.iter_unpack(self._notes)
        )
        if status >= 0:
            how = f"ended with status {status}"
        elif status == -signal.SIGKILL:
            how = "was killed, perhaps for lack of memory" + "," * bool(code)
        else:
            how = f"crashed ({signal.strsignal(-status)})"
        place = f" in {code}" if code else ""
        return UserError(
            f"{subject or self._subject}: the process that worked on it {how}{place}."
            f"{self._consolation}"
        )


def isolated(work: Callable[[], R], subject: str) -> R:
    with contextlib.closing(Child(work, subject)) as child:
        while not child.is_done(SECONDS_BETWEEN_LOOKS):
            pass
        return child.result()


def _serve(work: Callable[[], Any], notes: mmap.mmap, sender: Any, parent: int) -> None:
    global _notes
    _end_with_parent()
    if os.getppid() != parent:
        return
    os.register_at_fork(after_in_child=functools.partial(_follow_thread, threading.get_ident()))
    _notes, sys.stdout = notes, sys.stderr
    os.dup2(2, 1)
    gc.freeze()  # Collecting the parent's objects would copy their pages.
    gc.enable()  # Planning turns it off, but a user's function may make reference cycles.
    try:
        outcome: tuple[BaseException | None, Any] = None, work()
    except (UserError, OSError, MemoryError, KeyboardInterrupt) as error:
        outcome = error, None
    sys.stderr.flush()
    sender.send(outcome)


def _follow_thread(main: int) -> None:
    """After a fork by the main thread, make the new process end with its parent too.

    This covers a process pool in a user's script. Forks by other threads are left alone, because
    Linux sends the signal when the forking thread ends, and such a thread may end early.
    """
    if threading.get_ident() == main:
        _end_with_parent()


def _end_with_parent() -> None:
    """Have this process killed when its parent ends, or it would keep the target locked."""
    import ctypes

    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    else:
        threading.Thread(target=_watch_parent, args=[os.getppid()], daemon=True).start()


def _watch_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(SECONDS_BETWEEN_LOOKS)
    os.kill(os.getpid(), signal.SIGKILL)
