"""The places for a function besides a plain step: samples, records, sizes, names and side files."""

import json
import shutil
import zipfile

import numpy as np
import pytest
from own_code import BYTES, DECODE, assert_tensors, pixels_of, step, use, values, write
from PIL import Image
from project import contents, draw, identities, jpeg_recipe

import tensorbake
from tensorbake.cli import main
from tensorbake.errors import UserError

pytestmark = pytest.mark.usefixtures("in_the_project")

LISTING = """
    import numpy, pathlib
    def samples(path, split, first=0):
        print(split, file=open("calls.log", "a"))
        for line in open("list.txt").read().split():
            name, label = line.split("|")
            yield {"image": pathlib.Path(name), "label": numpy.int64(label) + first, "note": [name]}
"""
LISTED = "cat/005.png|4 ant/000.png|0 bee/001.png|2"


def list_with(project, code, **keys):
    write(project, "data.py", code)
    write(project, "list.txt", LISTED)
    own = {"kind": "python", "path": "data", "function": "data.py:samples", **keys}
    return project.set(datasets={"own": own}).target(dataset="own", order="list")


def name_with(project, code, **keys):
    write(project, "names.py", code)
    return project.target(naming={"function": "names.py:name", **keys})


def describe_with(project, code, **keys):
    write(project, "side.py", code)
    return project.target(lists=[{"function": "side.py:write", **keys}])


def size_with(project, code, size="sizes.py:size"):
    write(project, "sizes.py", code)
    return project.target(
        recipe=[DECODE, {"resize": {"size": size, "filter": "pillow-box"}}, BYTES]
    )


@pytest.mark.parametrize("path", ["data", "data.zip", "data/index.txt"])
def test_a_function_lists_the_samples(project, path):
    with zipfile.ZipFile("data.zip", "w") as archive:
        for file in project.pictures:
            archive.write(file, file.relative_to(project.data))
    write(project, "data/index.txt", "")
    out = list_with(project, LISTING, path=path, args={"first": 1}).target(recipe=[DECODE, BYTES])
    rows = tensorbake.open_target(out.bake()).manifest
    names = ["cat/005.png", "ant/000.png", "bee/001.png"]
    assert [(r["source"], r["label"], r["note"]) for r in rows] == [
        (name, label, [name]) for name, label in zip(names, [5, 1, 3], strict=True)
    ]
    assert_tensors(project.out, [np.asarray(Image.open(project.data / name)) for name in names])


@pytest.mark.slow
def test_the_list_is_cached_until_something_that_it_rests_on_changes(project):
    def calls():
        project.plan()
        return (project.folder / "calls.log").read_text().split()

    list_with(project, LISTING)
    assert calls() == calls() == ["None"]
    project.target(split="val")
    assert calls() == calls() == ["None", "val"]
    for count, edit in enumerate(["list.txt", "data.py", "data/new.txt"], 3):
        with open(edit, "a") as file:
            file.write("\n")
        assert len(calls()) == count
    before = identities(project.bake())
    write(project, "list.txt", LISTED.replace("|4", "|1"))
    assert not project.plan().to_emit
    assert tensorbake.open_target(project.bake()).labels.tolist() == [1, 0, 2]
    assert identities(project.out)["bin/005.bin"] == before["bin/005.bin"]


def test_boxes_partners_and_missing_files(project):
    code = """
        def samples(path, split):
            print("What it prints must not disturb JSON.")
            for name, box in [("bee/001.png", (1, 2, 3, 4)), ("bee/004.png", (5, 6, 7, 8))]:
                yield {"image": path / "ant/000.png", "box": box, "partners": {"other": name}}
            yield {"image": "gone.png", "partners": {"other": "ant/000.png"}}
            yield {"image": "ant/003.png", "class": "ant", "text": "é", "box": (0, 0, 1, 1)}
    """
    write(project, "mine.py", "f = lambda data, sample: sample['box']")
    tensors = {
        "other": {"source": "other", "recipe": [DECODE, BYTES]},
        "box": {"recipe": [step("mine.py:f", takes="bytes", with_sample=True)]},
    }
    list_with(project, code).target(naming="batch", tensors=tensors).set(on_error="skip")
    json.loads(project.tensorbake("plan", "t", "--json").out)
    built = tensorbake.open_target(project.bake())
    assert [built.sample(n)["box"].tolist() for n in (0, 1)] == [[1, 2, 3, 4], [5, 6, 7, 8]]
    np.testing.assert_array_equal(built.sample(1)["other"], Image.open("data/bee/004.png"))
    skipped = (project.out / "skipped.jsonl").read_text()
    assert "no such file" in skipped and "the dataset has none" in skipped


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("yield {'image': 'ant/000.png'}; 1 / 0", r"data\.py, line 2: ZeroDivisionError"),
        ("return None", "must yield a dict for each sample, and returned None"),
        ("return {'image': 'ant/000.png'}", "returned a `dict`"),
        ("return []", "gave no samples"),
        ("yield 'ant/000.png'", "number 1 is 'ant/000.png'"),
        ("yield {'file_name': 'a.png'}", "missing required field `image`"),
        ("yield {'image': 'a.png', 'label': 'cat'}", "got `str` for `label`"),
        ("yield {'image': 'a.png', 'label': 1.5}", "got `float` for `label`"),
        ("yield {'image': 'a.png', 'box': [1, 2]}", "length 4"),
        ("yield {'image': 'a.png', 'shape': 'round'}", "has a `shape` of its own"),
        ("yield {'image': 'a.png', 'more': object()}", "cannot hold a `object`"),
        ("yield from ({'image': c, 'label': 0, 'class': c} for c in 'ab')", "to two classes: a, b"),
        ("yield {'image': 'a.png', 'id': 2**70}", "In number 1: can't serialize"),
        ("import os; os._exit(3)", "ended with status 3"),
        ("pass\ndef samples(path): pass", "does not take a path, a split"),
    ],
)
def test_a_fault_of_the_listing_names_it(project, body, message):
    list_with(project, f"\ndef samples(path, split):\n    {body}").set(on_error="skip")
    with pytest.raises(UserError, match=message) as raised:
        project.plan()
    assert "data.py:samples" in str(raised.value)


@pytest.mark.slow
def test_a_step_gets_the_sample_of_any_dataset(project):
    shutil.copy(project.pictures[0], project.data / "cat/twin.png")
    code = """
        def f(image, sample):
            assert sample.pop("image").startswith(sample.pop("class"))
            return [sample.pop("label"), len(sample)]
    """
    built = tensorbake.open_target(use(project, code, with_sample=True).bake())
    assert [array.tolist() for array, _ in built] == [[label, 0] for label in built.labels]
    assert tensorbake.open_target(project.target(label_offset=5).bake())[0][0].tolist() == [5, 0]
    recipe, sample = project.config["targets"]["t"]["recipe"], {"label": 8, "class": ""}
    assert tensorbake.apply_recipe(recipe, project.pictures[0], sample=sample).tolist() == [8, 0]


@pytest.mark.slow
def test_a_changed_record_calls_the_step_for_that_sample_alone(project):
    use(
        list_with(project, LISTING), "f = lambda image, sample: [sample['label']]", with_sample=True
    )
    project.bake()
    write(project, "list.txt", LISTED.replace("|4", "|9"))
    assert project.snakemake().decoded == 1
    assert_tensors(project.out, np.array([[9], [0], [2]]))


@pytest.mark.slow
def test_a_function_gives_the_size(project):
    code = "def size(height, width, by):\n    return height // by, int(open('width').read())"
    size_with(project, code, {"function": "sizes.py:size", "args": {"by": 2}})
    for width in (7, 9):
        write(project, "width", str(width))
        built = tensorbake.open_target(project.bake())
        for number, pixels in enumerate(pixels_of(project)):
            height = len(pixels) // 2
            wanted = Image.fromarray(pixels).resize((width, height), Image.BOX)
            np.testing.assert_array_equal(built[number][0], wanted)
            box = built.boxes_to_source(number, [0, 0, width, height])
            np.testing.assert_allclose(box, [0, 0, *pixels.shape[1::-1]])


@pytest.mark.parametrize("returned", ["8.0, 8", "0, 8", "8", "8, 8, 3", "None", "8, 10**6"])
def test_a_size_must_be_two_whole_numbers(project, returned):
    before = identities(project.set(on_error="skip").bake())
    with pytest.raises(UserError, match=r"sizes\.py:size must return \(height, width\) as two"):
        size_with(project, f"def size(height, width): return {returned}").bake()
    assert identities(project.out) == before


def test_a_size_that_fails_or_is_too_large_is_a_bad_image(project):
    draw(project.pictures[0], 0, (99, 30))
    draw(project.pictures[1], 0, (98, 30))
    size_with(project, "size = lambda h, w: (60_000 if h == 98 else 8 + 0 // (h - 99),) * 2")
    with pytest.raises(
        UserError, match=r"(?s)2 of 10.*ZeroDivisionError.*sizes\.py:size.*too large"
    ):
        project.bake()


@pytest.mark.slow
def test_a_function_gives_the_names(project):
    code = """
        def name(fields, joint):
            first = open("first").read()
            keys = "class", "label", "number", "stem", "height", "tensor_width"
            return joint.join([first, *(str(fields[key]) for key in keys)])
    """
    name_with(project, code, args={"joint": "_"}).target(meta=True, lists=["val_label"])
    draw(project.pictures[0], 0, (30, 20))
    for first in ("x", "y/z"):
        write(project, "first", first)
        assert not project.plan().to_decode or first == "x"
        files = contents(project.bake(cores=2))
        assert {f"bin/{first}_ant_0_1_000_30_12.bin", f"meta/{first}_ant_0_1_000_30_12.pk"} < {
            *files
        }
        assert files == project.clean_build() and not project.plan().stale


def test_it_names_batches_further_tensors_and_images(project):
    name_with(project, "name = lambda fields: '-'.join(sorted(fields)) + str(fields['number'])")
    assert "bin/index-number-split3.bin" in contents(project.target(batch_size=4, meta=True).bake())
    write(project, "other.py", "name = lambda fields: fields['stem'][::-1]")
    tensors = {"more": {"recipe": "small", "naming": {"function": "other.py:name"}}}
    name_with(project, "name = lambda fields: 'n' + fields['stem']")
    project.target(batch_size=1, meta=False, tensors=tensors, recipe=jpeg_recipe(), format="images")
    assert {"images/bee/n001.jpg", "more/bee/100.npy"} < contents(project.bake()).keys()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return fields['absent']", r"ant/000\.png: names\.py, line 1: KeyError"),
        ("return 3", "must return a name as text, and returned 3"),
        ("return '../' + fields['stem']", "would lead outside its folder"),
        ("return '/tmp/' + fields['stem']", "empty part"),
        ("return fields['stem'] + '\\n'", "is not printable"),
        ("return fields['class']", "would be used twice"),
        ("import random; return str(random.random())", "two different results"),
        ("import os; os._exit(3)", "ended with status 3"),
    ],
)
def test_a_fault_of_the_names_leaves_earlier_outputs_whole(project, body, message):
    before = identities(project.set(on_error="skip").bake())
    with pytest.raises(UserError, match=message) as raised:
        name_with(project, f"def name(fields): {body}").bake()
    assert "names.py:name" in str(raised.value) and identities(project.out) == before


SIDE = """
    import json
    def write(rows, folder):
        assert not list(folder.iterdir())
        (folder / open("where").read()).mkdir(exist_ok=True)
        (folder / open("where").read() / "rows.json").write_text(json.dumps(rows))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys", [{}, {"format": "webdataset"}, {"naming": "batch", "batch_size": 4, "cache": False}]
)
def test_what_a_function_leaves_in_its_folder_is_part_of_the_target(project, keys):
    describe_with(project, SIDE).target(**keys).set(on_error="skip")
    for where in (".", "bin", "deep"):
        write(project, "where", where)
        assert where == "." or not project.plan().to_emit
        out = project.bake()
        assert json.loads((out / where / "rows.json").read_bytes()) == project.manifest()
        assert contents(out) == project.clean_build() and not project.plan().stale
    assert "deep/rows.json" in (out / "checksums.xxh128").read_text()
    (out / "deep/rows.json").unlink()
    draw(project.data / "ant/new.png", 77)
    assert contents(project.bake()) == project.clean_build()
    assert not (project.target(lists=[]).bake() / "deep").exists()


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["small", [DECODE, BYTES]])
def test_a_side_file_may_become_a_folder_and_have_any_printable_name(project, recipe):
    code = """
        def write(rows, folder, name):
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(name)
    """
    for number, name in enumerate(["x", "x/y", "x", "-a b\\é*", "x/y"]):
        project.target(recipe=recipe if number % 2 else "small")
        out = describe_with(project, code, args={"name": name}).bake()
        assert contents(out)[name] == name.encode() and contents(out) == project.clean_build()
        assert main(["verify", str(out)]) == 0


@pytest.mark.parametrize("tensors_change", [False, True])
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("rows[0]['absent']", r"side\.py, line 2: KeyError"),
        ("return 'text'", "only returned 'text'"),
        ("yield", "only returned a `generator`"),
        ("open('forgot.txt', 'w')", r"forgot\.txt lies outside"),
        ("open(folder / '../up.txt', 'w')", r"\.\./up\.txt lies outside"),
        ("open('results/t/labels.npy', 'w')", r"labels\.npy lies outside"),
        ("os.remove('results/t/labels.npy')", r"labels\.npy lies outside"),
        ("os.symlink('/etc/hostname', folder / 'link')", "no links"),
        ("open(folder / 'manifest.jsonl', 'w')", "wrote manifest.jsonl, and tensorbake needs"),
        ("open(folder / 'labels.npy', 'w')", "wrote labels.npy"),
        ("open(folder / 'bin', 'w')", "wrote bin,"),
        ("os.mkdir(folder / 'bin'); open(folder / rows[0]['file'], 'w')", r"wrote bin/000\.bin"),
        ("os._exit(3)", "ended with status 3"),
    ],
)
@pytest.mark.slow
def test_a_fault_of_a_side_file_leaves_earlier_outputs_whole(
    project, body, message, tensors_change
):
    before = identities(project.bake())
    describe_with(project, f"import os\ndef write(rows, folder): {body}")
    if tensors_change:
        project.target(recipe=[DECODE, BYTES])
    with pytest.raises(UserError, match=message) as raised:
        project.bake()
    assert "side.py:write" in str(raised.value) and identities(project.out) == before


LETTERBOX = """
    import numpy
    def f(image):
        return numpy.pad(image[::2, ::-1], [(1, 2), (3, 4), (0, 0)]){}
"""
REPORT = ', {"scale": {"x": -1, "y": 0.5}, "offset": {"x": image.shape[1] + 3, "y": 1}}'


@pytest.mark.parametrize("after", [[], [BYTES]])
def test_a_function_may_report_its_geometry(project, after):
    draw(project.pictures[0], 0, (20, 30))
    built = tensorbake.open_target(use(project, LETTERBOX.format(REPORT), *after).bake())
    assert built.manifest[0]["padding"] == {"top": 1, "left": 3, "bottom": 2, "right": 4}
    assert built.boxes_to_source(0, [3, 1, 13, 6]).tolist() == [20, 0, 30, 10]


@pytest.mark.slow
def test_nothing_is_derived_from_a_guess_in_silence(project):
    use(project, LETTERBOX.format(""), BYTES)
    assert "warning" not in project.snakemake().err
    project.target(tensors={"valid": {"derive": "valid_mask"}})
    for _ in range(2):
        assert "`derive: valid_mask` can only assume a plain resize" in project.snakemake().err
    assert "warning" not in use(project, LETTERBOX.format(REPORT), BYTES).snakemake().err
    with pytest.raises(UserError, match="`derive: valid_mask` needs to know where the picture"):
        use(project, "f = lambda image: image[::-1]", BYTES, geometry="unknown").plan()
    with pytest.raises(UserError, match="cannot follow"):
        out = project.target(tensors={"valid": None}).bake()
        tensorbake.open_target(out).boxes_to_source(0, [0, 0, 1, 1])


@pytest.mark.parametrize("report", ["{'scale': 0}", "{'ratio': 2}", "{'offset': (1, 2)}"])
def test_a_report_that_is_not_understood_is_refused(project, report):
    with pytest.raises(UserError, match=r"mine\.py:f must report its geometry as"):
        use(project, f"f = lambda image: (image, {report})").set(on_error="skip").bake()


@pytest.mark.slow
def test_reference_cycles_are_freed_as_in_the_functions_own_script(project):
    """Planning and a job's imports both turn the collector off."""
    code = """
        import os, weakref
        class Cycle:
            def __init__(self):
                self.itself = self
        def make_garbage():
            first = weakref.ref(Cycle())
            kept = [Cycle() for _ in range(10_000)]
            assert first() is None, "nothing was collected"
        def samples(path, split):
            make_garbage()
            yield from ({"image": f"ant/{name}"} for name in os.listdir(f"{path}/ant"))
        def f(image):
            make_garbage()
            return image[:1, :1] * 0 + 7
    """
    use(list_with(project, code), code).snakemake("t")
    assert values(project.out) == [7]
