from collections import Counter

import pytest
from project import draw

from tensorbake.builder.plan.selection import listed_samples
from tensorbake.errors import UserError
from tensorbake.samples import Sample


def chosen(project, **keys):
    project.config["targets"]["t"].update(keys)
    (samples,) = project.plan().resolved.splits.values()
    return [sample.source for sample in samples]


def test_orders(project):
    assert chosen(project)[3:5] == ["ant/009.png", "bee/001.png"]
    assert chosen(project, order="name")[:3] == ["ant/000.png", "bee/001.png", "cat/002.png"]
    assert chosen(project, subset={"first": 2}) == ["ant/000.png", "bee/001.png"]


def test_a_count_is_spread_evenly_and_seeded(project):
    project.add_pictures(40)
    seven = chosen(project, subset={"count": 7, "seed": 1})
    assert sorted(Counter(source[0] for source in seven).values()) == [2, 2, 3]
    assert seven == sorted(seven) != chosen(project, subset={"count": 7, "seed": 2})
    assert set(seven) < set(chosen(project, subset={"count": 20, "seed": 1}))
    with pytest.raises(UserError, match="asks for 41, but there are 40"):
        chosen(project, subset={"count": 41})


@pytest.mark.parametrize(
    "data",
    [
        b"005.png\n001.png\n",
        b"sep=,\n# mine\nlabel,name\n2,/data/cat/005.png\n,\n1,001.png",
        b"cat/005.png 2\nbee/001.png 1",
        b"\xef\xbb\xbffilename,label\r\n005,2\r\n\r\n001,1\r\n",
        b'"cat\\005.png";2\n"bee\\001.png";1\n',
        "005.png\t2\n001.png\t1\n".encode("utf-16"),
    ],
)
def test_a_list(project, data):
    path = project.folder / "list.txt"
    path.write_bytes(data)
    assert chosen(project, subset={"list": str(path)}) == ["bee/001.png", "cat/005.png"]
    assert chosen(project, order="list") == ["cat/005.png", "bee/001.png"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("missing.png\n001.png", "not in the dataset: missing.png"),
        ("001.png\n001", "twice"),
        ("\n", "names no sample"),
    ],
)
def test_a_wrong_list(project, text, message):
    (project.folder / "list.txt").write_text(text)
    with pytest.raises(UserError, match=message):
        chosen(project, subset={"list": str(project.folder / "list.txt")})


def test_a_list_never_selects_another_image(project):
    path = project.folder / "list.txt"
    for line in ("cat/001.png", "image 1.jpg"):
        path.write_text(f"{line}\n005.png\n")
        with pytest.raises(UserError, match=f"not in the dataset: {line}"):
            chosen(project, subset={"list": str(path)})


def listed(sources, text, folder):
    samples = [Sample(source, "file", b"", 0) for source in sources]
    (folder / "list.txt").write_text(text)
    return [sample.source for sample in listed_samples(samples, folder / "list.txt")]


@pytest.mark.parametrize(
    "text",
    [
        "007\n2\n",
        ",id\n0,007\n1,2\n",
        "Chosen by hand\n\nid;Image Name;label\n0;007.png;1\n1;2.png;0\n",
        "0 007.png 5 5\n1 2.png 5 5\n",
        "007 1\n2 0\n",
        "#x/1.png\n007.png\n# 0.png\n2.png\n",
        "007.png 1.png\n2.png 0.png\n",
    ],
)
def test_numbers_in_other_columns_are_never_taken_for_names(text, tmp_path):
    sources = ["0.png", "1.png", "2.png", "7.png", "007.png"]
    assert listed(sources, text, tmp_path) == ["007.png", "2.png"]


@pytest.mark.parametrize("text", ["my photo.png\n", "my photo.png 3\n", "my photo 3\n", "my photo"])
def test_names_with_spaces(text, tmp_path):
    assert listed(["photo.png", "my photo.png"], text, tmp_path) == ["my photo.png"]


@pytest.mark.parametrize("text", ["lost\na\n", "lost,cat\na,dog\n", "lost\na.png\n"])
def test_a_missing_first_name_is_not_taken_for_a_header(text, tmp_path):
    with pytest.raises(UserError, match="not in the dataset: lost"):
        listed(["a.png"], text, tmp_path)


def test_a_name_selects_every_box_of_its_image(tmp_path):
    assert listed(["a.png", "b.png", "a.png"], "a.png\n", tmp_path) == ["a.png", "a.png"]


def test_classes_that_share_file_names_are_told_apart_without_comparing_all(tmp_path):
    """Comparing each row with each namesake would take minutes."""
    sources = [f"{number}/1.jpg" for number in range(20_000)]
    text = "".join(f"/data/{source} 0\n" for source in reversed(sources))
    assert listed(sources, text, tmp_path) == sources[::-1]
    with pytest.raises(UserError, match="could be any of"):
        listed(sources, "1.jpg", tmp_path)


def test_a_fraction_keeps_that_share_of_each_class(project):
    for name, count in {"ant": 46, "bee": 17}.items():
        for number in range(count):
            draw(project.data / name / f"x{number}.png", number)
    fifth = chosen(project, subset={"fraction": 0.2})
    assert Counter(source[:3] for source in fifth) == {"ant": 10, "bee": 4, "cat": 1}
    assert set(fifth) < set(chosen(project, subset={"fraction": 0.5}))
    assert fifth != chosen(project, subset={"fraction": 0.2, "seed": 1})


def test_several_targets_are_excluded_and_a_lost_class_is_named(project):
    whole = project.config["targets"]["t"]
    others = {
        "a": whole | {"subset": {"count": 6}},
        "b": whole | {"subset": {"count": 3, "exclude": "a"}},
    }
    project.set(targets=others)
    assert [source[:3] for source in chosen(project, subset={"exclude": ["a", "b"]})] == ["ant"]
    assert (
        "warning: the subset has no sample of these classes: bee, cat"
        in project.plan().resolved.notes
    )
    project.config["targets"]["a"]["subset"]["exclude"] = ["t"]
    with pytest.raises(UserError, match="exclude itself"):
        project.plan()
