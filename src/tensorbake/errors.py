"""The kinds of failure that are reported as a message, never as a traceback."""

import contextlib
import functools
import os
import tokenize
from collections.abc import Iterable, Iterator

# What numpy raises for a damaged `.npy` file, whose header it hands to Python's own parser.
DAMAGED_NPY = (ValueError, TypeError, LookupError, EOFError, SyntaxError, tokenize.TokenError)


class UserError(Exception):
    """Something the user can mend. The message names the file or key, and the cause."""


class BadSample(UserError):
    """One sample cannot be used. The message is the cause alone; the caller adds the name."""


class FunctionFailure(BadSample):
    """A user's function raised. The image may not be the cause, so the failure is never cached."""


class Undecided(UserError):
    """A dataset can be read in several ways.

    Each of `answers` holds the config keys for one way.
    """

    def __init__(self, message: str, answers: Iterable[dict[str, object]] = ()) -> None:
        super().__init__(message)
        self.answers = list(answers)


class StorageError(UserError):
    """A request to object storage failed. This does not mean that the data is bad."""


class AccessDenied(StorageError):
    pass


class Unrepeatable(UserError):
    """A user's function gave different results for one input, or a file that it reads changed.

    None of its results may be kept.
    """


def suggest(word: str, known: Iterable[str]) -> str:
    """The sentence that follows "unknown …": the nearest known name, or else all of them."""
    from difflib import get_close_matches

    names = sorted(known)
    if nearest := get_close_matches(word, names) or get_close_matches(word.lower(), names):
        return f"Did you mean `{nearest[0]}`?"
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."


def describe_os_error(error: OSError) -> str:
    cause = (error.strerror or str(error)).lower()
    name = error.filename2 or error.filename
    return f"{os.fsdecode(name)}: {cause}" if isinstance(name, str | bytes | os.PathLike) else cause


@contextlib.contextmanager
def os_errors_as_user_errors() -> Iterator[None]:
    """Make each OSError a UserError too, for the Python API.

    The error keeps its original type as well, because a caller may be catching that type.
    """
    try:
        yield
    except OSError as error:
        raise _as_user_error(error) from None


def _as_user_error(error: OSError) -> OSError:
    if isinstance(error, UserError) or error.errno is None:
        return error
    kind: type = type(error)
    return _also_user_error(kind)(error.errno, error.strerror, error.filename)


@functools.cache
def _also_user_error(kind: type) -> type[OSError]:
    def for_pickle(error: OSError) -> tuple[object, ...]:
        return _as_user_error, (kind(error.errno, error.strerror, error.filename),)

    members = {"__str__": describe_os_error, "__reduce__": for_pickle}
    return type(kind.__name__, (UserError, kind), members)
