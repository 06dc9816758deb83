"""Text recognition against jiwer."""

import jiwer
import numpy as np
import pytest
from project import Project, draw
from scoring import score, write_outputs

from tensorbake.errors import UserError
from tensorbake.evaluation.tasks.text import read_alphabet

ALPHABET = "0123456789 abcdehlotH<>é"
TRUTH = ["hello", "a 10", "Hello", "<b>", "été", "007"]
FOUND = ["hello", "a 1", "hello", "b", "ete00", "007"]


@pytest.fixture
def words(tmp_path):
    project = Project(tmp_path)
    for number in range(len(TRUTH)):
        draw(project.data / f"{number}.png", number)
    lines = "".join(f"{number}.png\t{text}\n" for number, text in enumerate(TRUTH))
    (project.data / "label.txt").write_text(lines)
    project.set(datasets={"pictures": {"kind": "ocr"}}).bake()
    return project


def ctc(index, line):
    steps = [step for one in FOUND[index] for step in [ALPHABET.index(one) + 1] * 2 + [0]]
    return np.eye(len(ALPHABET) + 1, dtype="f4")[steps + [0] * (20 - len(steps))]


def attention(index, line):
    steps = [*map(ALPHABET.index, FOUND[index]), len(ALPHABET), 3, 3]
    return np.eye(len(ALPHABET) + 2, dtype="f4")[steps][None]


def check(report, truth=TRUTH, found=FOUND):
    assert isinstance(report, dict), report
    assert report["cer"] == pytest.approx(jiwer.cer(truth, found))
    assert report["word_accuracy"] == pytest.approx(np.mean(np.array(truth) == found))


@pytest.mark.parametrize(
    ("output", "suffix", "keys"),
    [
        (ctc, ".npy", {}),
        (ctc, ".bin", {}),
        (lambda *at: ctc(*at)[:, None], ".npy", {}),
        (lambda *at: ctc(*at).argmax(1), ".npy", {}),
        (lambda *at: np.roll(ctc(*at), -1, 1), ".npy", {"alphabet_start": 0}),
        (attention, ".npy", {"decoder": "attention"}),
        (attention, ".bin", {"decoder": "attention", "shape": "[-1, 26]"}),
        (
            lambda *at: np.roll(attention(*at), 2, 2),
            ".npy",
            {"decoder": "attention", "alphabet_start": 2, "end": 0},
        ),
    ],
)
def test_decoders(words, output, suffix, keys):
    write_outputs(words, output, suffix=suffix)
    check(score(words, task="text", alphabet=ALPHABET, **keys))


def test_case_and_symbols_count_unless_a_key_says_otherwise(words):
    write_outputs(words, ctc)
    report = score(words, task="text", alphabet=ALPHABET, ignore_case=True, ignore_symbols=True)
    plain = ["hello", "a10", "hello", "b", "été", "007"]
    check(report, plain, ["hello", "a1", "hello", "b", "ete00", "007"])


def test_postprocess_may_return_the_text_and_a_page_keeps_it_text(words):
    (words.folder / "post.py").write_text(f"def read(x):\n    return {FOUND}[int(x[0])]\n")
    write_outputs(words, lambda index, _: np.array([index]))
    check(score(words, task="text", postprocess="post.py:read", html="page.html"))
    assert "“&lt;b&gt;”" in (words.folder / "page.html").read_text()


def test_an_alphabet_of_the_wrong_length_is_refused(words):
    write_outputs(words, ctc)
    assert "the alphabet's 23 and the blank" in score(words, task="text", alphabet=ALPHABET[1:])
    assert "keys.txt: no such file" in score(words, task="text", alphabet="keys.txt")
    assert "`a` twice" in score(words, task="text", alphabet="aba")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["a\n \né\n", "a\r\n \r\né", "a é\n", "\na \n \n\né\t\n\n"])
def test_an_alphabets_file_as_people_save_it(tmp_path, text, encoding):
    (path := tmp_path / "keys").write_bytes(text.encode(encoding))
    assert read_alphabet(str(path)) == ["a", " ", "é"]


@pytest.mark.parametrize("text", ["a\nb\n   \n", "a 1\nb 2\n", "\n"])
def test_an_alphabets_file_that_is_unclear_is_refused(tmp_path, text):
    (path := tmp_path / "keys").write_text(text)
    with pytest.raises(UserError, match=r"one character on each line|no characters"):
        read_alphabet(str(path))
