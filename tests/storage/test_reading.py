"""Datasets in object storage give the bytes of those on a disk."""

import functools
import http.server
import json
import shutil
import threading

import pytest
from input_files import tar_bytes, write, write_lmdb, zip_bytes
from project import Project, contents, draw, small_recipe
from published import FORMS, GREY_FORMS, class_folders, pictures, publish
from s3_server import DENIED, KEY, SECRET, SLOW_DOWN, TOKEN, refusal
from scenes import masks, photos

from tensorbake.errors import BadSample, UserError

AS_THEY_ARE = [small_recipe()[0], {"tensor": {"layout": "hwc", "dtype": "uint8"}}]


def from_disk(project):
    local = {"pictures": project.config["datasets"]["pictures"] | {"path": str(project.data)}}
    places = {"output_dir": str(project.folder / "local"), "cache_dir": str(project.folder / "c2")}
    return contents(project.bake(datasets=local, **places))


def assert_same_from_both(project, bucket, keys, name="t"):
    """Then it is up to date with no download, and a lost `results` needs none either."""
    local = contents(project.set(datasets={"pictures": keys}).bake(name))
    shutil.rmtree(project.folder / "results"), shutil.rmtree(project.folder / "cache")
    url = bucket.put_folder(project.data, "sets/data")
    moved = {k: str(v).replace(str(project.data), url) for k, v in keys.items() if k != "partners"}
    bucket.page_size = 3
    assert contents(project.set(datasets={"pictures": moved}).bake(name)) == local
    assert bucket.take("GET")
    assert not project.plan(name).stale
    shutil.rmtree(project.folder / "results")
    assert contents(project.bake(name)) == local
    return bucket.take("GET")


@pytest.fixture
def empty(tmp_path):
    return Project(tmp_path / "project").set(recipes={"small": AS_THEY_ARE})


@pytest.mark.parametrize("form", FORMS | GREY_FORMS)
@pytest.mark.slow
def test_each_published_form(empty, bucket, form):
    rows = pictures(shape=(28, 28) if form in GREY_FORMS else (32, 32, 3))
    keys = publish(form, empty.data, rows)
    empty.target(**{"split": "train"} if keys["kind"] == "cifar" else {})
    assert assert_same_from_both(empty, bucket, keys) == []


def _coco():
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 48, "height": 36} for n in range(6)]
    text = json.dumps({"images": images, "annotations": [], "categories": []}).encode()
    return {"ann/all.json": text, "val.zip": zip_bytes(photos(*(f"{n}.jpg" for n in range(6))))}


def _yolo():
    labels = {f"labels/val/{n}.txt": b"0 .5 .5 .2 .2\n" * (n % 3) for n in range(6)}
    described = b"val: images/val\nnames: [ant]\n"
    return photos(*(f"images/val/{n}.jpg" for n in range(6))) | labels | {"data.yaml": described}


WITH_MASKS = {"mask": {"replace": {"images": "masks"}}}
ODD_NAMES = ("a/1 +%20#?&.png", "a/é 猫.png", "b[0]/*.png", "b[0]/.hidden.png")
OTHER_LAYOUTS = {
    "tar": (lambda: {"a.tar": tar_bytes(class_folders(pictures()))}, "folder", "a.tar", {}),
    "zip": (lambda: {"a.zip": zip_bytes(class_folders(pictures()))}, "folder", "a.zip", {}),
    "odd names": (lambda: photos(*ODD_NAMES), "folder", "", {}),
    "many classes": (lambda: photos(*(f"{n:02}/a.png" for n in range(20))), "folder", "", {}),
    "coco": (_coco, "coco", "val.zip", {"annotations": "ann/all.json"}),
    "yolo": (_yolo, "yolo", "data.yaml", {}),
    "glob": (
        lambda: {f"{n}/s.tar": tar_bytes(photos(f"{n}.jpg")) for n in "ab"},
        *("webdataset", "*/s.t?r", {}),
    ),
    "table beside": (
        lambda: photos("img/a.jpg", "img/b.jpg") | {"t/t.csv": b"file\n../img/a.jpg\n../img/b.jpg"},
        *("table", "t/t.csv", {}),
    ),
}


@pytest.mark.parametrize("layout", OTHER_LAYOUTS)
@pytest.mark.slow
def test_other_layouts(empty, bucket, layout):
    files, kind, name, keys = OTHER_LAYOUTS[layout]
    write(empty.data, files())
    keys = {key: str(empty.data / path) for key, path in (keys | {"path": name}).items()}
    again = assert_same_from_both(empty, bucket, keys | {"kind": kind})
    assert not [key for key in again if not key.endswith((".yaml", ".json"))]


@pytest.mark.slow
def test_partners_and_a_function(empty, bucket, monkeypatch):
    monkeypatch.chdir(empty.folder)
    write(empty.data, photos("images/a.png", "images/b.png") | masks("masks/a.png", "masks/b.png"))
    (empty.folder / "own.py").write_text(
        "from PIL import Image\nimport numpy\ndef load(path): return numpy.array(Image.open(path))"
    )
    own = [{"python": {"function": "own.py:load", "takes": "path"}}]
    empty.target(tensors={"mask": {"source": "mask", "recipe": own}})
    keys = {"kind": "folder", "path": str(empty.data), "classes": "none", "partners": WITH_MASKS}
    assert assert_same_from_both(empty, bucket, keys) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "dataset"),
    [
        ("imagenet_val_bin", "imagenet"),
        ("imagenet_convnet", "imagenet"),
        ("coco_val_bin", "coco"),
        ("mmocr_test_bin", "ocr"),
        ("arrays_ofrecord", "arrays"),
    ],
)
def test_the_default_targets(tmp_path, bucket, target, dataset):
    project = Project(tmp_path)
    project.config = {"targets": {target: {"subset": {"first": 4}}}}
    project.bake(target, output_dir=str(tmp_path / "demo"))
    data = tmp_path / "demo/.tensorbake" / target / "demo-data"
    local = contents(project.bake(target, **{dataset: str(data)}))
    places = {"output_dir": str(tmp_path / "again"), "cache_dir": str(tmp_path / "cold")}
    assert (
        contents(project.bake(target, **{dataset: bucket.put_folder(data, "d")}, **places)) == local
    )


@pytest.mark.slow
def test_only_what_changed_is_downloaded(remote, bucket):
    assert remote.snakemake().decoded == 10
    assert len(bucket.take("GET")) == 10
    assert "Nothing to be done" in remote.snakemake().text
    assert [key for key in bucket.take("GET", "HEAD") if key.endswith(".png")] == []

    draw(remote.data / "bee/001.png", 99)
    bucket.put("data/bee/001.png", (remote.data / "bee/001.png").read_bytes())
    remote.set(recipes={"small": small_recipe(mean=0.1)}).bake(
        cache_dir=str(remote.folder / ".cache/tensorbake")
    )
    assert bucket.take("GET") == ["data/bee/001.png"]
    assert contents(remote.out) == from_disk(remote)


def test_an_empty_folder_counts_as_a_class(remote, bucket):
    (remote.data / "bat").mkdir()
    for folder in ("", "ant/", "bat/"):
        bucket.put(f"data/{folder}", b"")
    assert contents(remote.bake()) == from_disk(remote)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["slow down", "too many", "hang_up", "cut_short"])
def test_passing_faults_are_outlasted(remote, bucket, fault):
    answers = {"slow down": SLOW_DOWN, "too many": refusal("429 Too Many Requests", "SlowDown")}
    answer, met = answers.get(fault) or getattr(bucket.server, fault), set()

    def first_time(request):
        if request[:2] not in met and request.method != "HEAD":
            met.add(request[:2])
            return answer

    bucket.gate = first_time
    assert contents(remote.set(on_error="skip", shard_size=10).bake()) == from_disk(remote)
    assert len(met) > 10


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda bucket, key: bucket.put(key, b"no image"), "changed after the run was planned"),
        (lambda bucket, key: bucket.delete(key), "was removed after the run was planned"),
        (lambda bucket, key: DENIED, "access is denied"),
    ],
)
@pytest.mark.parametrize("key", ["data/cat/005.png", "data.zip"])
def test_a_fault_in_mid_run_is_no_bad_image(remote, bucket, harm, cause, key):
    bucket.put("data.zip", zip_bytes(contents(remote.data)))
    remote.set(
        on_error="skip", datasets={"pictures": {"path": f"{bucket.url}/{key.split('/')[0]}"}}
    )
    remote.plan()
    bucket.gate = lambda request: request[:2] == ("GET", key) and harm(bucket, key)
    with pytest.raises(UserError, match=f"{key}:? {cause}") as raised:
        remote.bake()
    assert not isinstance(raised.value, BadSample)
    assert not (remote.out / "provenance.json").exists()


def test_a_yolo_label_that_cannot_be_fetched_is_no_bad_sample(empty, bucket):
    url = bucket.put_folder(write(empty.data, _yolo()), "d")
    bucket.gate = lambda request: request.key.endswith("4.txt") and DENIED
    with pytest.raises(UserError, match=r"4.txt: access is denied"):
        empty.set(on_error="skip", datasets={"pictures": {"kind": "yolo", "path": url}}).plan()


def test_clear_errors(remote, bucket, monkeypatch):
    def error(path):
        with pytest.raises(UserError) as raised:
            remote.plan(pictures=path)
        return str(raised.value)

    assert error("s3://absent/data") == "s3://absent/data: there is no such bucket"
    assert error(f"{bucket.url}/dat").startswith(f"{bucket.url}/dat does not exist")
    bucket.gate = lambda request: DENIED
    assert "data: access is denied" in error(f"{bucket.url}/data")
    bucket.gate = lambda request: refusal("403 Forbidden", "SignatureDoesNotMatch")
    assert error(f"{bucket.url}/data") == f"{bucket.url}/data: its credentials were refused"


def test_credentials_come_from_the_usual_files(remote, bucket, monkeypatch, tmp_path):
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN", "ENDPOINT_URL"):
        monkeypatch.delenv(f"AWS_{name}")
    monkeypatch.setenv("AWS_PROFILE", "lab")
    (tmp_path / "aws-config").write_text(f"[profile lab]\nendpoint_url = {bucket.server.endpoint}")
    with pytest.raises(UserError, match=r"no credentials for S3. Set AWS_ACCESS_KEY_ID"):
        remote.plan()
    keys = f"[lab]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}"
    (tmp_path / "aws-credentials").write_text(keys)
    assert len(remote.plan().resolved.splits["train"]) == 10


@pytest.mark.slow
def test_no_secret_is_written_down(remote, bucket):
    remote.set(shard_size=10).target(upload=f"{bucket.url}/out")
    refused = refusal("403 Forbidden", "SignatureDoesNotMatch")
    bucket.gate = lambda request: request.method == "PUT" and refused
    run = remote.snakemake(ok=False)
    assert "its credentials were refused" in run.err and (remote.out / "provenance.json").exists()
    written = b"".join([run.text.encode(), *contents(remote.folder).values()])
    assert not [secret for secret in (KEY, SECRET, TOKEN) if secret.encode() in written]


def test_a_web_server(empty, bucket):
    keys = publish("shards", empty.data, pictures())
    local = contents(
        empty.set(datasets={"pictures": keys | {"path": f"{empty.data}/00000.tar"}}).bake()
    )
    bucket.put("my data/00000.tar", (empty.data / "00000.tar").read_bytes())
    folder = f"{bucket.server.endpoint}/{bucket.name}/my%20data"
    for name in ("00000.tar", "0000{0..0}.tar"):
        shutil.rmtree(empty.folder / "cache"), shutil.rmtree(empty.folder / "results")
        assert contents(empty.bake(pictures=f"{folder}/{name}")) == local


def test_a_web_server_without_ranges(empty):
    write(empty.data, {"a.tar": tar_bytes(photos("a.png") | {"b.txt": bytes(200_000)})})
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=empty.data)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with pytest.raises(UserError, match=r"cannot send part of a file. Download it."):
            empty.plan(pictures=f"http://127.0.0.1:{server.server_port}/a.tar")
        server.shutdown()


def test_a_database_must_lie_on_a_disk(empty, bucket):
    write_lmdb(empty.data, {"num-samples": b"0"})
    empty.set(datasets={"pictures": {"kind": "ocr", "path": bucket.put_folder(empty.data, "db")}})
    with pytest.raises(UserError, match=r"LMDB database .* Copy it to a disk"):
        empty.plan()
