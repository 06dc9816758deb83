"""Find rules that pair images with partners of a matching name, such as their masks."""

import glob
import random
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from os.path import splitext
from typing import NamedTuple

from tensorbake.datasets.detect.inventory import Inventory
from tensorbake.datasets.detect.probing import Likeness, compare
from tensorbake.datasets.images import Partner
from tensorbake.datasets.splits import split_in, split_named
from tensorbake.samples import spread
from tensorbake.samples.names import is_image

# Words in a path that suggest whether its file is an image or a partner.
PICTURES = re.compile("(jpeg)?images?|imgs?|photos?|pictures?|rgb|inputs?|frames?|originals?")
MASKS = re.compile(".*(mask|label|annot|truth|segm|trimap|depth).*|anns?|gts?|segs?|manual|alpha")
_SOURCES = re.compile("source|lr|lq|low|blur(red|ry)?|noisy|hazy?e?|rainy?|degraded|left|before")
_TARGETS = re.compile("targets?|hr|hq|high|sharp|clean|clear|norain|right|after|outputs?|ref.*")
_TOKEN = re.compile(r"\d+|[A-Z]?[a-z]+|[A-Z]+(?![a-z])|.", re.DOTALL)
_PROBES = 8
_RULE_PROBES = 2000
_SMALLEST_SHARE = 0.05  # the share of all pictures that a rule must pair


class PartnerRule(NamedTuple):
    name: str
    replace: dict[str, str]
    pairs: dict[str, str]  # from an image to its partner
    likeness: Likeness  # `alike` if only the pictures' names and sizes match
    is_sure: bool  # whether names and pixels confirm both the pairing and which side is the image

    def globs(self) -> list[str]:
        """Globs that match the images, including those that lack a partner."""
        paths = [source.split("/") for source in self.pairs]
        shared = {n for n, level in enumerate(zip(*paths, strict=False)) if len(set(level)) == 1}
        moved = {part for old in self.replace for part in old.split("/")[:-1]}
        ending = next((old for old in self.replace if "/" not in old), "") * (not moved)
        globs = set()
        for *folders, name in paths:
            parts = [
                glob.escape(f) if f in moved or (n in shared and not split_named(f)) else "*"
                for n, f in enumerate(folders)
            ]
            end = glob.escape(ending) + "*" * (not name.endswith(ending))
            end += splitext(name)[1] * (not is_image(name) and not name.endswith(end or "/"))
            globs.add("/".join([*parts, f"*{end}"]))
        return sorted(globs)


def words_of(text: str) -> set[str]:
    return {token.lower() for token in _TOKEN.findall(text) if token.isalpha()}


def find_pairings(inventory: Inventory) -> list[PartnerRule]:
    sources, present = inventory.pictures, set(inventory.pictures)
    folders = {source[: source.rfind("/") + 1] for source in sources}
    split_words = {t for folder in folders for t in _TOKEN.findall(folder) if split_in(t)}
    rules = {}
    for source in spread(sources, _PROBES):
        for mate in _mates(source, sources):
            for one, other in ((source, mate), (mate, source)):
                if rule := _for_every_split(_difference(one, other), split_words):
                    rules[frozenset(rule.items())] = rule
    found: list[PartnerRule] = []
    # Sample at random: where images and masks alternate, evenly spaced files could all be masks.
    few = sorted(random.Random(0).sample(sources, min(len(sources), _RULE_PROBES)))
    for rule in rules.values():
        # Try the rule on the sample first. Most rules fail there, which saves a full pass.
        some = _pairs(rule, few, present)
        if len(some) < _SMALLEST_SHARE * len(few) or any(
            some.items() <= one.pairs.items() for one in found
        ):
            continue
        used = {old: new for old, new in rule.items() if any(old in source for source in some)}
        pairing = _judge(used, some, inventory)
        if not pairing or (pairing.likeness == "alike" and not pairing.is_sure and found):
            continue
        if pairs := _pairs(rule, sources, present):
            used = {old: new for old, new in rule.items() if any(old in one for one in pairs)}
            found.append(pairing._replace(replace=used, pairs=pairs))
    return found


def _mates(source: str, sources: list[str]) -> list[str]:
    """The pictures whose paths are most like `source`."""
    folder, _, name = source.rpartition("/")
    tokens = _TOKEN.findall(splitext(name)[0])
    numbers = sorted(filter(str.isdecimal, tokens), key=len, reverse=True)
    found = sources
    for token in numbers or sorted(tokens, key=len)[-1:]:
        whole = re.compile(rf"(?<!\d){re.escape(token)}(?!\d)[^/]*$")
        fewer = [one for one in found if token in one and whole.search(one)]
        found = fewer if len(fewer) > 1 or found is sources else found
    # If each sample has its own folder, file names repeat, so also try the files beside `source`.
    beside = [one for one in sources if one.startswith(f"{folder}/")]
    found = [*found[:2000], *(beside if len(beside) <= 6 else ())]
    own = set(_TOKEN.findall(source))
    ranked = sorted({*found} - {source}, key=lambda one: (len(own ^ {*_TOKEN.findall(one)}), one))
    return ranked[:_PROBES]


def _difference(one: str, other: str) -> dict[str, str]:
    """The replacements that turn one path into the other. Empty if they would not generalise."""
    (*folders, name), (*others, other_name) = one.split("/"), other.split("/")
    start, end = _common_ends(folders, others)
    if start + end == len(folders) < len(others):  # There must be something to replace.
        start, end = (start - 1, end) if start else (start, end - 1)
    old, new = folders[start : len(folders) - end], others[start : len(others) - end]
    levels = (
        zip(old, new, strict=True) if len(old) == len(new) else [("/".join(old), "/".join(new))]
    )
    rule = {f"{a}/": b and f"{b}/" for a, b in levels if a != b}
    if start and rule:  # `A/` must not match the end of another folder's name.
        rule = {f"/{a}": f"/{b}" for a, b in rule.items()}

    (stem, suffix), (other_stem, other_suffix) = splitext(name), splitext(other_name)
    tokens, other_tokens = _TOKEN.findall(stem), _TOKEN.findall(other_stem)
    start, end = _common_ends(tokens, other_tokens)
    start -= bool(start) and not tokens[start - 1].isalnum()
    end -= bool(end) and not tokens[-end].isalnum()
    a, b = ("".join(own[start : len(own) - end]) for own in (tokens, other_tokens))
    if a != b and end and not a and others and not start:
        last = rule.popitem() if folders[-1:] != others[-1:] else (f"{others[-1]}/",) * 2
        rule[last[0]] = last[1] + b
    elif a != b and end:
        rule[a] = b
    elif a != b:
        suffix, other_suffix = a + suffix, b + other_suffix
    rule |= {suffix: other_suffix} if suffix != other_suffix else {}
    is_a_count = a != b and not words_of(a + b)
    splits = {split_in("/".join(side)) for side in (rule, rule.values())} - {None}
    return {} if is_a_count or len(splits) > 1 or not all(key.strip("/") for key in rule) else rule


def _common_ends(one: list[str], other: list[str]) -> tuple[int, int]:
    def length(pairs: Iterator[tuple[str, str]]) -> int:
        return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))

    start = length(zip(one, other, strict=False))
    return start, length(zip(one[start:][::-1], other[start:][::-1], strict=False))


def _for_every_split(rule: dict[str, str], words: set[str]) -> dict[str, str]:
    """Extend `rule` to each split: `train/` to `train_labels/` adds `val/` to `val_labels/`."""

    def respelled(text: str, word: str) -> str:
        return "".join(word if split_in(token) else token for token in _TOKEN.findall(text))

    found: dict[str, str] = {}
    for old, new in rule.items():
        others = sorted(words) if split_in(old) else ()
        found |= {respelled(old, word): respelled(new, word) for word in others} | {old: new}
    return found


def _pairs(rule: dict[str, str], sources: Sequence[str], present: set[str]) -> dict[str, str]:
    """Map each image to its partner under `rule`.

    The result is empty unless it is one-to-one and covers a third of the images in their folders.
    """
    partner_of = Partner(dict(rule))
    changed = {source: partner_of(source) for source in sources}
    pairs = {
        source: other for source, other in changed.items() if other != source and other in present
    }
    taken, folders = set(pairs.values()), {source.rpartition("/")[0] for source in pairs}
    beside = [s for s in sources if s.rpartition("/")[0] in folders and s not in taken]
    is_one_to_one = len(taken) == len(pairs) and taken.isdisjoint(pairs)
    return pairs if is_one_to_one and 3 * len(pairs) >= len(beside) else {}


def _judge(rule: dict[str, str], pairs: dict[str, str], inventory: Inventory) -> PartnerRule | None:
    """The `PartnerRule` for `rule`, or None if neither its words nor the pixels support it.

    Matching names are not enough, because class folders may hold the same names too.
    """
    before, after = (
        words_of(" ".join(re.sub(r"\.\w+$", "", text) for text in side))
        for side in (rule, rule.values())
    )
    old, new = before - after, after - before
    likeness = compare(spread(list(pairs.items()), 6), inventory.files, inventory.context.limits)
    lead = _rank(new) - _rank(old) or {"mask": 1, "of a mask": -1}.get(likeness, 0)
    is_called_so = lead > 0 and _rank(new) > 0 and (not old or any(map(PICTURES.fullmatch, old)))
    is_related = likeness not in ("unlike", "alike")
    is_named = lead > 0 or [text.strip("/") for text in (*rule, *rule.values())] == ["A", "B"]
    if lead < 0 or not (is_called_so or likeness != "unlike"):
        return None
    names = sorted(new, key=lambda word: (-_rank({word}), word))
    name = "mask" if _rank(new) == 2 and "depth" not in new else next(iter(names), "partner")
    name = name if name.isascii() and name not in ("image", "bin", "meta") else "partner"
    likeness = "related" if is_named and likeness == "alike" else likeness
    return PartnerRule(name, rule, pairs, likeness, is_called_so or (lead > 0 and is_related))


def _rank(words: set[str]) -> int:
    """A score that is higher if `words` suggest a partner, and lower if they suggest an image."""
    ranks = ((MASKS, 2), (_TARGETS, 1), (PICTURES, -1), (_SOURCES, -1))
    return next((rank for pattern, rank in ranks if any(map(pattern.fullmatch, words))), 0)
