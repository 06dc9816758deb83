import errno
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from input_files import named, read_all, write

from tensorbake.containers import SampleReader
from tensorbake.containers.tree import list_tree
from tensorbake.errors import BadSample, UserError
from tensorbake.support.limits import Limits
from tensorbake.support.text import numbered_lines, read_text

FORMS = ["data", "data.tar", "data.zip"]


def listed(path):
    return list_tree(path, None, Limits())


@pytest.mark.parametrize("form", FORMS)
def test_clutter_is_counted_and_is_no_sample(form, tmp_path):
    clutter = named(".DS_Store", "cat/._a.jpg", "cat/.x/a.jpg", "__MACOSX/a.jpg", "a.jpg.part")
    found = listed(write(tmp_path / form, named("cat/a.JPeG", "b.gif", "more.zip") | clutter))
    listing = found.listing()
    assert [sample.source for sample in listing.samples] == ["cat/a.JPeG"]
    assert (found.folders, listing.passed_over) == (["cat"], 7)
    assert [note.rpartition(": ")[2] for note in listing.notes] == ["more.zip", "b.gif"]


@pytest.mark.parametrize("form", FORMS[:2])
def test_names_that_are_not_utf8_stay_apart(form, tmp_path):
    found = listed(write(tmp_path / form, named("caf\udce9.jpg", "caf\udce8.jpg")))
    assert read_all(found.images) == {"caf%E9.jpg": b"caf\xe9.jpg", "caf%E8.jpg": b"caf\xe8.jpg"}
    with pytest.raises(UserError, match="caf%E9"):
        listed(write(tmp_path / form, named("caf\udce9.jpg", "caf%E9.jpg")))


def test_links_are_followed_and_broken_ones_are_reported(tmp_path):
    write(tmp_path / "elsewhere", named("a.jpg"))
    root = write(tmp_path / "data", named("dog/b.jpg"))
    (root / "cat").symlink_to("../elsewhere")
    (root / "dog/up").symlink_to("..")
    (root / "bird").symlink_to("unmounted")
    (root / "dog/gone.jpg").symlink_to("nothing")
    (root / "dog/self.jpg").symlink_to("self.jpg")
    os.mkfifo(root / "dog/pipe.jpg")
    found = listed(root)
    images = {image.source: image for image in found.images}
    for name, cause in {"gone": "nowhere", "self": "nowhere", "pipe": "regular file"}.items():
        with pytest.raises(BadSample, match=cause):
            read_all([images.pop(f"dog/{name}.jpg")])
    assert read_all(images.values()) == {"cat/a.jpg": b"a.jpg", "dog/b.jpg": b"dog/b.jpg"}
    assert [note.split()[0] for note in found.notes] == ["bird", "dog/up"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("change", ["rewritten", "cut", "removed"])
def test_a_source_that_changed_after_planning_stops_the_run(form, change, tmp_path):
    [sample] = listed(write(tmp_path / form, named("a.jpg"))).images
    file = tmp_path / os.fsdecode(sample.path)
    before, content = file.stat(), file.read_bytes()
    if change == "removed":
        file.unlink()
    while file.exists() and file.stat().st_ctime_ns == before.st_ctime_ns:
        file.write_bytes(content[::-1] if change == "rewritten" else content[:2])
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(UserError, match=f"{file.name} .* after the run was planned") as raised:
        read_all([sample])
    assert not isinstance(raised.value, BadSample)


@pytest.mark.parametrize("form", FORMS)
def test_a_member_over_the_limit_is_one_bad_sample(form, tmp_path):
    images = listed(write(tmp_path / form, {"a.jpg": bytes((1 << 20) + 1)})).images
    with pytest.raises(BadSample, match=r"limits\.max_member_mb"):
        read_all(images, Limits(max_member_mb=1))


@pytest.mark.parametrize("form", FORMS)
def test_threads_share_a_reader_and_leave_nothing_open(form, tmp_path):
    files = named(*(f"{number}.jpg" for number in range(200)))
    images = listed(write(tmp_path / form, files)).images
    open_before = len(os.listdir("/dev/fd"))
    with SampleReader(Limits()) as reader, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(reader.read, images)) == [files[image.source] for image in images]
    assert len(os.listdir("/dev/fd")) <= open_before


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32"]
)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
def test_lines_in_any_unicode_encoding(encoding, end, tmp_path):
    text = end.join(["one ", "", "  ", "猫\u2028é", ""])
    lines = numbered_lines(read_text(write(tmp_path / "x.txt", text.encode(encoding))))
    assert [line for _, line in lines] == ["one", "猫\u2028é"]


@pytest.mark.parametrize("encoding", ["cp1252", "cp850", "mac_roman", "gbk"])
@pytest.mark.parametrize("text", ["a\ncafé", "a\ncafés"])
def test_a_legacy_code_page_is_never_guessed_at(encoding, text, tmp_path):
    with pytest.raises(UserError, match="line 2: not UTF-8"):
        read_text(write(tmp_path / "x.txt", text.encode(encoding)))


def test_a_text_file_of_absurd_size_is_not_read(tmp_path):
    os.truncate(file := write(tmp_path / "x.txt", ""), 1 << 40)
    with pytest.raises(UserError, match=r"limits\.max_annotation_mb"):
        read_text(file)


def failing(function, name, number):
    def call(path, *arguments, **options):
        if not isinstance(path, int) and os.fsdecode(path).endswith(name):
            raise OSError(number, os.strerror(number))
        return function(path, *arguments, **options)

    return call


@pytest.mark.parametrize("number", [errno.EACCES, errno.EIO, errno.ESTALE, errno.ENOMEM])
@pytest.mark.parametrize("call", ["stat", "open", "scandir"])
def test_a_fault_that_may_pass_is_no_verdict_on_a_sample(number, call, tmp_path, monkeypatch):
    root = write(tmp_path, named("cat/a.jpg"))
    name = "cat" if call == "scandir" else "a.jpg"
    monkeypatch.setattr(os, call, failing(getattr(os, call), name, number))
    with pytest.raises(UserError, match=f"{name} cannot be") as raised:
        read_all(listed(root).images)
    assert not isinstance(raised.value, BadSample)


def test_a_folder_is_listed_by_name_and_an_archive_in_its_own_order(tmp_path):
    files = named("b/z.jpg", "z.jpg", "b/c/a.jpg", "a/m.jpg", "b/a.jpg")
    order = [image.source for image in listed(write(tmp_path / "data", files)).images]
    assert order == ["z.jpg", "a/m.jpg", "b/a.jpg", "b/z.jpg", "b/c/a.jpg"]
    for form in FORMS[1:]:
        assert [image.source for image in listed(write(tmp_path / form, files)).images] == [*files]


def test_folders_may_nest_deeper_than_python_recurses(tmp_path):
    deep = tmp_path / ("a/" * 1100)
    subprocess.run(["mkdir", "-p", deep], check=True)
    try:
        (deep / "x.jpg").touch()
        assert [image.source for image in listed(tmp_path).images] == ["a/" * 1100 + "x.jpg"]
    finally:
        subprocess.run(["rm", "-r", tmp_path / "a"], check=True)
