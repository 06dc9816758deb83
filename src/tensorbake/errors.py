"""The kinds of failure that are reported as a message, never as a traceback."""

import os
from collections.abc import Iterable


class UserError(Exception):
    """Something the user can mend. The message names the file or key, and the cause."""


class BadSample(UserError):
    """One sample cannot be used. The message is the cause alone; the caller adds the name."""


class Unrepeatable(UserError):
    """A user's function gave two results for one image, so none of its results may be kept."""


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
