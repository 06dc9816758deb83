from collections import Counter

import pytest

from tensorbake.errors import UserError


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
