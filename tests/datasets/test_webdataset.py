import pytest
from input_files import (
    labels_of,
    listing_of,
    named,
    partners_of,
    read_all,
    sources_of,
    splits_of,
    tar_bytes,
    write,
)

from tensorbake.errors import UserError


def shard_of(members, folder, **keys):
    return listing_of("webdataset", write(folder / "0.tar", members), **keys)


def test_labels_and_texts_in_the_shards_own_order(tmp_path):
    members = {"v1.0/b.cls": "12\n", "a.PNG": "A", "v1.0/b.jpg": "B", "a.cls": "3", "LICENSE": ""}
    listing = shard_of(members | {"a.txt": " caf\xe9\n", "._a.jpg": ""}, tmp_path)
    assert labels_of(listing) == {"0.tar/a.PNG": 3, "0.tar/v1.0/b.jpg": 12}
    assert list(read_all(listing.samples).values()) == [b"A", b"B"]
    assert [one.extra for one in listing.samples] == [{"text": " caf\xe9\n"}, None]
    assert listing.passed_over == 2


def test_several_images_and_fields_of_json(tmp_path):
    members = named("a.jpg", "a.mask.png", "b.jpg") | {"a.json": '{"y": 4}', "b.json": '{"y": 5}'}
    listing = shard_of(members, tmp_path, label="json.y")
    assert labels_of(listing) == {"0.tar/a.jpg": 4, "0.tar/b.jpg": 5}
    assert list(partners_of(listing, "mask").values()) == [b"a.mask.png", None]
    with pytest.raises(UserError, match="Set the dataset's `image`"):
        shard_of(named("a.jpg", "a.png"), tmp_path)
    listing = shard_of(named("a.jpg", "a.png"), tmp_path, image="png")
    assert partners_of(listing, "jpg") == {"0.tar/a.png": b"a.jpg"}
    for key in ("image", "label", "text"):
        with pytest.raises(UserError, match=f"no sample has `zzz` .the dataset's `{key}`"):
            shard_of(members, tmp_path, **{key: "zzz"})


@pytest.mark.parametrize(
    ("members", "source", "cause"),
    [
        ({"b.jpg": ""}, "0.tar/b.jpg", "it has no `cls`"),
        ({"b.jpg": "", "b.cls": "dog"}, "0.tar/b.jpg", "its `cls` is `dog`, not a whole number"),
        ({"b.jpg": "", "b.cls": "1", "b.txt": b"\xe9"}, "0.tar/b.jpg", "its `txt` is not UTF-8"),
        ({"b.cls": "1"}, "0.tar/b", "it has no image, only cls"),
    ],
)
def test_a_bad_member_is_a_bad_sample(members, source, cause, tmp_path):
    good, bad = shard_of({"a.jpg": "", "a.cls": "0"} | members, tmp_path).samples
    assert (good.error, bad.source) == ("", source)
    assert bad.error.startswith(cause)


def test_folders_globs_and_ranges(tmp_path):
    one = named("0.jpg")
    names = ["x-train-08.tar", "x-train-09.tar", "x-train-10.tar", "validation/00.tar"]
    root = write(tmp_path, dict.fromkeys(names, one))
    write(root / "x-train-08.tar.gz", tar_bytes(one, mode="w:gz"))
    assert splits_of("webdataset", root) == ["train", "val"]
    assert sources_of(listing_of("webdataset", root, "train")) == [f"{n}/0.jpg" for n in names[:3]]
    assert len(listing_of("webdataset", root / "x-*-0?.tar").samples) == 2
    assert sources_of(listing_of("webdataset", root / "x-train-{09..10}.tar"))[0][8:10] == "09"
    with pytest.raises(UserError, match=r"x-train-11\.tar does not exist"):
        listing_of("webdataset", root / "x-train-{09..11}.tar")
    with pytest.raises(UserError, match="matches no tar"):
        listing_of("webdataset", root / "y*")
    with pytest.raises(UserError, match="holds no images, but npy"):
        shard_of(named("a.npy"), tmp_path)


def test_a_text_that_cannot_be_read_is_a_bad_sample(tmp_path):
    documents = ['{"caption": "a cat"}', '{"caption": "a d', '{"caption": ["a", "b"]}', "{}"]
    members = {f"{n}.{end}": text for n, text in enumerate(documents) for end in ("jpg", "json")}
    listing = shard_of(members, tmp_path, text="json.caption")
    good, cut, several, bare = (sample.error for sample in listing.samples)
    assert not good and "not valid JSON" in cut and "is a list" in several and not bare
    assert listing.notes == ["warning: unlike the others, these have no text: 0.tar/3.jpg"]
