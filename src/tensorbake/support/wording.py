"""Small pieces of the messages that people read."""

from collections.abc import Collection, Sequence


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"


def printable(text: str) -> str:
    """Escape control characters, so that a name cannot move the cursor or break a line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def some_of(names: Collection[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(printable, sorted(names)[:most])) + more


def table(rows: Sequence[tuple[str, str]]) -> str:
    """Two indented columns."""
    width = min(60, max(len(printable(name)) for name, _ in rows))
    return "\n".join(f"  {printable(name):<{width}}  {printable(text)}" for name, text in rows)
