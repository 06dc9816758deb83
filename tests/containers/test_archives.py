import importlib
import io
import struct
import subprocess
import sys
import tarfile
import zipfile
import zlib

import pytest
from input_files import named, read_all, tar_bytes, write, zip_bytes

from tensorbake.containers import tree
from tensorbake.containers.compressed import zstd
from tensorbake.containers.tree import list_tree
from tensorbake.errors import BadSample, UserError
from tensorbake.support.limits import Limits

FILES = named("a.jpg", "cat/猫.PNG", "deep/" * 25 + "long.jpg") | {"big.jpg": bytes(range(256)) * 9}


def listed(path, index=None, **limits):
    return list_tree(path, index, Limits(**limits))


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT, tarfile.USTAR_FORMAT])
def test_every_tar_dialect_is_read_in_place(format, tmp_path):
    assert read_all(listed(write(tmp_path / "x.tar", tar_bytes(FILES, format))).images) == FILES


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_zips_are_read_in_place(method, tmp_path):
    assert read_all(listed(write(tmp_path / "x.zip", zip_bytes(FILES, method))).images) == FILES


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_member_of_over_8_gib_does_not_derail_the_listing(format, tmp_path):
    huge = tarfile.TarInfo("huge.bin")
    huge.size = 9 << 30
    with open(path := tmp_path / "x.tar", "wb") as file:
        file.write(huge.tobuf(format))
        file.seek(huge.size, io.SEEK_CUR)
        file.write(tar_bytes(named("after.jpg")))
    assert read_all(listed(path).images) == named("after.jpg")


def test_inner_tars_are_folders_up_to_the_limit(tmp_path):
    inner = tar_bytes(named("./a.jpg") | {"deeper.tar": tar_bytes(named("b.jpg"))})
    path = write(tmp_path / "x.tar", {"cat.tar": inner})
    expected = {"cat/a.jpg": b"./a.jpg", "cat/deeper/b.jpg": b"b.jpg"}
    assert read_all(listed(path, tmp_path / "index", max_archive_depth=3).images) == expected
    with pytest.raises(UserError, match=r"deeper\.tar.*limits\.max_archive_depth"):
        listed(path, tmp_path / "index")


def test_a_tar_cut_anywhere_is_refused(tmp_path):
    whole = tar_bytes(FILES)
    last = max(i for i, byte in enumerate(whole) if byte)
    for length in [*range(512, last + 1, 256), last + 1]:
        with pytest.raises(UserError, match=r"x\.tar is truncated"):
            listed(write(tmp_path / "x.tar", whole[:length]))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda tar: tar[:1030] + b"?" + tar[1031:], "no valid header at byte 1,024"),
        (lambda tar: tar[:1024] + bytes(512) + tar[1536:], "more data after"),
        (lambda tar: tar + tar, "several archives joined"),
        (lambda tar: tar[:1024] + bytes(5 << 20), "unfinished download"),
        (lambda tar: b"(\xb5/\xfd" + tar, "is damaged: zstd says"),
        (lambda tar: b"7z\xbc\xaf" + tar, "7z or RAR archive"),
        (lambda tar: b"<!DOCTYPE html>", "HTML page"),
        (lambda tar: b"", "is empty"),
        (lambda tar: zip_bytes(FILES)[:300], "no central directory"),
    ],
)
def test_archives_that_would_lose_images_are_refused(damage, message, tmp_path):
    with pytest.raises(UserError, match=message):
        listed(write(tmp_path / "x.tar", damage(tar_bytes(FILES))))


@pytest.mark.parametrize("form", ["tar", "zip"])
def test_a_damaged_byte_is_reported_or_harmless(form, tmp_path):
    files = named("a.jpg", "cat/猫.png")
    whole = tar_bytes(files, tarfile.PAX_FORMAT) if form == "tar" else zip_bytes(files)
    for place in (place for place, byte in enumerate(whole) if byte or form == "zip"):
        for flip in (0x02, 0x80):
            damaged = whole[:place] + bytes([whole[place] ^ flip]) + whole[place + 1 :]
            try:
                found = listed(write(tmp_path / "damaged", damaged))
                data = read_all(found.images + found.others)
            except UserError:
                continue
            # A tar has no checksum of its members' data or long names.
            assert data == files if form == "zip" else len(data) + found.hidden == len(files)


@pytest.mark.slow
def test_a_zip_of_over_65535_members(tmp_path):
    files = dict.fromkeys((f"{number}.jpg" for number in range(0x10001)), b"")
    path = write(tmp_path / "x.zip", zip_bytes(files, zipfile.ZIP_STORED))
    assert len(listed(path).images) == len(files)


def test_links_in_a_tar_give_their_targets_bytes(tmp_path):
    files = named("cat/a.jpg") | {
        "dog/early.jpg": (tarfile.SYMTYPE, "soft.jpg"),
        "dog/soft.jpg": (tarfile.SYMTYPE, "../cat/a.jpg"),
        "dog/hard.jpg": (tarfile.LNKTYPE, "cat/a.jpg"),
        "out.jpg": (tarfile.SYMTYPE, "/cat/a.jpg"),
        "loop.jpg": (tarfile.SYMTYPE, "loop.jpg"),
    }
    images = listed(write(tmp_path / "x.tar", files)).images
    good = read_all(image for image in images if "/" in image.source)
    assert good == dict.fromkeys(list(files)[:4], b"cat/a.jpg")
    bad = [image for image in images if "/" not in image.source]
    assert len(bad) == 2
    for image in bad:
        with pytest.raises(BadSample, match="not a file in the archive"):
            read_all([image])


def test_a_link_in_a_tar_may_lead_into_a_hidden_folder(tmp_path):
    files = named(".store/1") | {"a.jpg": (tarfile.LNKTYPE, ".store/1")}
    assert read_all(listed(write(tmp_path / "x.tar", files)).images) == {"a.jpg": b".store/1"}


def test_the_last_member_of_a_name_is_used_and_that_is_said(tmp_path):
    found = listed(write(tmp_path / "x.tar", tar_bytes([("a.jpg", b"old"), ("./a.jpg", b"new")])))
    assert read_all(found.images) == {"a.jpg": b"new"}
    assert "a.jpg" in found.notes[0]


@pytest.mark.parametrize("name", ["x.tar", "x.zip"])
def test_names_never_lead_outside(name, tmp_path):
    found = listed(write(tmp_path / name, named("../../a.jpg", "/etc/b.jpg", "c/../../d.jpg")))
    assert {image.source for image in found.images} == {"a.jpg", "etc/b.jpg", "c/d.jpg"}
    assert "lead outside" in found.notes[0]
    with pytest.raises(UserError, match=r"both be called a\.jpg"):
        listed(write(tmp_path / name, named("a.jpg", "../a.jpg")))


def test_zips_from_windows_and_macos(tmp_path):
    archive = zip_bytes({"cat\\a.jpg": b"1", "XXX.jpg": b"2"}).replace(b"XXX", "猫".encode())
    assert read_all(listed(write(tmp_path / "x.zip", archive)).images).keys() == {
        "cat/a.jpg",
        "猫.jpg",
    }


def test_a_zip_member_is_checked_against_its_checksum(tmp_path):
    archive = zip_bytes({"a.jpg": b"pixels"}, zipfile.ZIP_STORED).replace(b"pixels", b"pixelz")
    with pytest.raises(BadSample, match="checksum"):
        read_all(listed(write(tmp_path / "x.zip", archive)).images)


def test_a_listing_is_kept_until_the_archive_changes(tmp_path, monkeypatch):
    scans = []
    scan = tree.scan_plain_tar
    monkeypatch.setattr(tree, "scan_plain_tar", lambda *a: scans.append(a) or scan(*a))
    path, index = write(tmp_path / "x.tar", FILES), tmp_path / "index"
    assert listed(path, index) == listed(path, index)
    assert len(scans) == 1
    [record] = index.iterdir()
    record.write_bytes(record.read_bytes().replace(b"a.jpg", b"z.jpg"))
    assert read_all(listed(path, index).images) == FILES
    write(path, {"new.jpg": bytes(20_000)})
    assert [image.source for image in listed(path, index).images] == ["new.jpg"]
    assert listed(path, path / "cannot be made").images


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cut_in_member.tar", r"ends inside img_2\.jpg"),
        ("cut_between_members.tar", "without the end-of-archive blocks"),
        ("cut_inner_class.tar", r"n01443537\.tar is truncated"),
        ("cut_in_half.zip", "truncated.*no central directory"),
    ],
)
def test_the_shared_broken_archives(name, message, shared):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        listed(shared / "data/odd/broken" / name)


def zip_from_windows(*names, extra=b"", method=zipfile.ZIP_STORED):
    """A zip whose names are these bytes, without the flag for UTF-8."""
    buffer, stand_ins = io.BytesIO(), [chr(88 + n) * len(name) for n, name in enumerate(names)]
    with zipfile.ZipFile(buffer, "w") as archive:
        for stand_in in stand_ins:
            entry = zipfile.ZipInfo(stand_in)
            entry.create_system, entry.extra = 0, extra
            archive.writestr(entry, b"pixels")
            entry.compress_type = method
    data = buffer.getvalue()
    for stand_in, name in zip(stand_ins, names, strict=True):
        data = data.replace(stand_in.encode(), name)
    return data


@pytest.mark.parametrize(
    ("stored", "checked", "name"),
    [
        (b"caf\x82.jpg", None, "café.jpg"),
        (b"\x95\\1.jpg", b"\x95\\1.jpg", "表1.jpg"),
        (b"renamed.jpg", b"\x95\\1.jpg", "renamed.jpg"),
    ],
)
def test_zip_names_follow_the_specification(stored, checked, name, tmp_path):
    field = struct.pack("<BI", 1, zlib.crc32(checked or b"")) + "表1.jpg".encode()
    extra = struct.pack("<HH", 0x7075, len(field)) + field if checked else b""
    found = listed(write(tmp_path / "x.zip", zip_from_windows(stored, extra=extra)))
    assert read_all(found.images) == {name: b"pixels"}


def test_half_of_a_shift_jis_character_never_splits_a_name(tmp_path):
    names = [f"{name}/1.jpg".encode("shift_jis") for name in ("表紙", "表面", "裏面")]
    found = listed(write(tmp_path / "x.zip", zip_from_windows(*names)))
    assert (len(found.folders), len(read_all(found.images))) == (3, 3)
    assert "not Unicode" in found.notes[0]
    with pytest.raises(UserError, match="Shift JIS"):
        listed(write(tmp_path / "x.zip", zip_from_windows("表1.jpg".encode("shift_jis"))))


def test_deflate64_is_one_refusal(tmp_path):
    with pytest.raises(UserError, match=r"2 of its 2 images.*Deflate64.*Unpack it"):
        listed(write(tmp_path / "x.zip", zip_from_windows(b"a.jpg", b"b.jpg", method=9)))


@pytest.mark.parametrize("format", ["gnu", "posix"])
def test_a_sparse_file_with_many_holes_does_not_hide_what_follows(format, tmp_path):
    if b"GNU" not in subprocess.run(["tar", "--version"], capture_output=True).stdout:
        pytest.skip("needs GNU tar")
    with open(write(tmp_path, named("a.jpg")) / "cache.db", "wb") as file:
        for number in range(40):
            file.seek(number << 16)
            file.write(b"data")
    command = ["tar", "--sparse", f"--format={format}", "-cf", "x.tar", "cache.db", "a.jpg"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert read_all(listed(tmp_path / "x.tar").images) == named("a.jpg")


def test_a_name_of_absurd_depth_is_refused(tmp_path):
    with pytest.raises(UserError, match="name has 200,005 bytes"):
        listed(write(tmp_path / "x.tar", {"a/" * 100_000 + "x.jpg": b""}))


def test_zstd_in_a_tar_and_in_a_zip(tmp_path):
    packed = zstd().compress(tar_bytes(FILES))
    images = list_tree(write(tmp_path / "x.tar.zst", packed), tmp_path / "index", Limits()).images
    assert read_all(images) == FILES
    with pytest.raises(UserError, match="truncated: its zstd stream has no end"):
        listed(write(tmp_path / "y.tzst", packed[:-5]))
    name = "zipfile" if sys.version_info >= (3, 14) else "backports.zstd.zipfile"
    with importlib.import_module(name).ZipFile(tmp_path / "x.zip", "w", 93) as archive:
        for name, data in FILES.items():
            archive.writestr(name, data)
    assert read_all(list_tree(tmp_path / "x.zip", None, Limits()).images) == FILES


def test_a_part_of_an_archive_is_called_so(tmp_path):
    whole = b"PK\x07\x08" + zip_bytes(FILES)
    whole = whole[:-18] + b"\1\0\1\0" + whole[-14:]  # The end record is on the second disk.
    for name, data in {"x.z01": whole[:40], "x.zip": whole[40:], "joined.zip": whole}.items():
        with pytest.raises(UserError, match="split into parts"):
            listed(write(tmp_path / name, data))
    tar = tar_bytes(FILES)
    for part in write(tmp_path / "p", {"x.tar.aa": tar[:1024], "x.tar.ab": tar[1030:]}).iterdir():
        with pytest.raises(
            UserError, match=r"one part of an archive that was split: x\.tar\.aa, x"
        ):
            listed(part)
