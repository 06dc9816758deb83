"""Make requests from a process that was forked after its parent had used obstore.

obstore's threads do not survive a fork, so a request in the child would hang. A torch `DataLoader`
forks its workers in just that way. Such a child sends its requests through a new helper process.
"""

import functools
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from tensorbake.errors import StorageError, UserError

P = ParamSpec("P")
R = TypeVar("R")

_owner: int | None = None  # the process that has obstore's threads
_SERVE = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as relay; relay.serve()"


def relayed_after_fork(request: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(request)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        global _owner
        _owner = _owner or os.getpid()
        if _owner == os.getpid():
            return request(*arguments, **keywords)
        result: R = _relay_of(os.getpid()).call(functools.partial(call, *arguments, **keywords))
        return result

    return call


class _Relay:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: Any = None

    def call(self, request: Callable[[], Any]) -> Any:
        with self._lock:
            self._process = self._process or subprocess.Popen(
                [sys.executable, "-c", _SERVE, *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                # Keep Ctrl-C from the helper. It ends when its pipe closes.
                start_new_session=True,
            )
            try:
                pickle.dump(request, self._process.stdin)
                self._process.stdin.flush()
                error, result = pickle.load(self._process.stdout)
            except BaseException as failure:  # Its next answer would be for the wrong request.
                self._process.kill()
                self._process = None
                if isinstance(failure, EOFError | OSError):
                    raise StorageError("the process that made the requests has ended") from None
                raise
        if error:
            raise error
        return result


@functools.cache
def _relay_of(process: int) -> _Relay:
    return _Relay()


def serve() -> None:
    while True:
        try:
            request = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        try:
            answer: tuple[UserError | None, Any] = None, request()
        except UserError as error:
            answer = error, None
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()
