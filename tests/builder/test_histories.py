"""After any history of edits and faults, a run leaves exactly what a clean build would.

Each seed is one history. `TENSORBAKE_HISTORIES=200` runs that many.
"""

import contextlib
import os
import random
import shutil
import signal
import time

import pytest
from PIL import Image
from project import Project, contents, draw, identities, jpeg_recipe, small_recipe
from published import FORMS as PUBLISHED
from published import GREY_FORMS, pictures, publish

import tensorbake
from tensorbake.errors import UserError

HISTORIES = int(os.environ.get("TENSORBAKE_HISTORIES", 3))
RUNS = 4

PLAIN = {"recipe": "small", "format": "bin", "naming": "batch", "batch_size": 1, "meta": False}
PLAIN |= {"lists": [], "cache": True}
FORMS = [
    {"naming": "stem", "meta": True},
    {"batch_size": 3, "tail": "pad"},
    {"batch_size": 2, "tail": "drop"},
    {"format": "npy", "batch_size": 4, "tail": "short"},
    {"format": "npy", "batch_size": "all"},
    {"naming": "{class}/{number}_{width}", "lists": [{"file": "l.txt", "line": "{file} {label}"}]},
    {"naming": "stem", "cache": False},
    {"format": "ofrecord", "parts": 2},
    {"format": "webdataset", "samples_per_shard": 4},
    {"format": "tfrecord", "parts": 3, "recipe": jpeg_recipe()},
    {"format": "images", "naming": "stem", "recipe": [*small_recipe()[:3], {"png": {}}]},
    {"format": "convnet", "recipe": jpeg_recipe(), "batch_size": 4, "sub_batch_size": 2},
]

DEMO = {"dataset": "imagenet", "split": "val", "recipe": "small", "format": "bin"}
TENSOR = small_recipe()[-1]
BRIGHTEN = {"python": {"function": "mine.py:brighten"}}
TILES = {"tiles": {"height": 8, "width": 8, "stride": 6}}
FURTHER = [
    {},
    {"mask": {"source": "mask", "recipe": small_recipe(side=13)}},
    {"mirrored": {"recipe": [*small_recipe()[:3], {"flip": {"axis": "horizontal"}}, TENSOR]}},
    {
        "bright": {"recipe": [*small_recipe()[:3], BRIGHTEN, TENSOR]},
        "valid": {"derive": "valid_mask"},
    },
]

# Two scripts, each with a `parts.py` of its own. They read files that no config names.
SCRIPTS = {
    "mine.py": """
import os, parts
TABLE = open("table.txt", "rb", 0)
def brighten(image):
    TABLE.seek(0)
    if len(image) == 12 and image[0, 0, 0] % 4 == 0 and (trouble := os.environ["TROUBLE"]):
        if trouble == "edit" and not os.fork():
            open("table.txt", "a").write(" ")
            os._exit(0)
        os.wait() if trouble == "edit" else 0
        raise RuntimeError(trouble)
    return image | {bits} | parts.BITS | int(TABLE.read())
""",
    "other/rules.py": """
import parts, runpy
def read(): return runpy.run_path("rules.cfg")["NUMBER"]
def mark(image, sample): return image ^ (parts.BITS + sample["label"] + {bits})
def halve(image): return (image[::2], dict(scale=dict(x=1, y=0.5))) if read() % 2 else image[::2]
def size(height, width): return 13 + read(), 13 + {bits} + width % 2
def name(fields): return f"{{read()}}/{{fields['label']}}-{{fields['stem']}}-{bits}"
def write(rows, folder): (folder / f"side{{read()}}.txt").write_text(repr(rows[{bits}:]))
""",
    "data.py": """
def samples(path, split):
    for image in sorted(path.glob("*/*.png")):
        label = (len(image.name) + int(open("shift.txt").read())) % 3
        mask = image.with_suffix(".mask.bmp")
        yield dict(image=image, label=label, partners=dict(mask=mask), bits={bits})
""",
}
READ_BY_SCRIPTS = {
    **dict.fromkeys(["parts.py", "other/parts.py"], "BITS = {}"),
    **dict.fromkeys(["table.txt", "shift.txt"], "{}"),
    "rules.cfg": "NUMBER = {}",
}
MARK = {"python": {"function": "other/rules.py:mark", "with_sample": True}}
HALVE = {"python": {"function": "other/rules.py:halve"}}  # It may or may not report its geometry.
SIZE = {"resize": {"size": "other/rules.py:size", "filter": "pillow-box"}}
OWN_FORMS = [
    {"recipe": [*small_recipe()[:3], BRIGHTEN, MARK, TENSOR], "naming": "stem"},
    {"recipe": [small_recipe()[0], SIZE, small_recipe()[2], BRIGHTEN, TENSOR], "batch_size": 3},
    {"recipe": [*small_recipe()[:3], HALVE, TENSOR], "naming": "stem", "meta": True},
    {"naming": {"function": "other/rules.py:name"}},
    {"lists": [{"function": "other/rules.py:write"}], "batch_size": 4},
]


@pytest.fixture(autouse=True)
def no_trouble(monkeypatch):
    monkeypatch.setenv("TROUBLE", "")


class History:
    """Each method whose name starts with `do_` is an event."""

    forms = FORMS + OWN_FORMS

    def __init__(self, project, seed):
        self.project = project.set(shard_size=6)
        self.chance = random.Random(seed)
        self.foreign = {}
        self.configs = []
        self.precious = []
        for path in project.pictures:
            draw(self.mask_of(path), self.number())
        partners = {"mask": {"replace": {".png": ".mask.bmp"}}}
        project.set(datasets={"pictures": {"include": "*/*.png", "partners": partners}})
        self.write_scripts()
        self.do_change_form()
        self.do_change_tensors()

    @staticmethod
    def mask_of(path):
        return path.with_suffix(".mask.bmp")

    def pick(self, folder):
        paths = sorted(path for path in folder.rglob("*") if path.is_file())
        paths = [path for path in paths if "mine" not in path.name]
        return self.chance.choice(paths) if paths else None

    def number(self):
        return self.chance.randrange(10**6)

    def damage(self, path):
        if path:
            data, status = path.read_bytes(), path.stat()
            path.write_bytes(self.chance.choice([data[: len(data) // 2], data[:-1] + b"\xa5", b""]))
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    def do_touch_sources(self):
        for path in self.project.pictures:
            os.utime(path)

    def do_move_sources(self):
        old, self.project.data = self.project.data, self.project.folder / f"data{self.number()}"
        self.chance.choice([shutil.move, shutil.copytree])(old, self.project.data)
        self.project.set(datasets={"pictures": {"path": str(self.project.data)}})

    def do_replace_image(self):
        path = self.pick(self.project.data)  # an image, or a mask
        status = path.stat()
        draw(path, self.number())
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    def do_add_image(self):
        folder = self.project.data / self.chance.choice(["ant", "bee", "cow"])
        path = folder / f"{self.number()}.png"
        for each in (path, self.mask_of(path)):
            draw(each, self.number())

    def do_remove_image(self):
        if len(self.project.pictures) > 16:
            self.pick(self.project.data).unlink()

    def do_break_image(self):
        (self.project.data / "bee" / f"{self.number()}.png").write_bytes(b"")
        self.project.set(on_error=self.chance.choice(["skip", "skip", "fail"]))

    def do_change_labels(self):
        self.project.target(label_offset=self.chance.randrange(3))

    def do_change_values(self):
        side = self.project.config["recipes"]["small"][1]["resize"]["short_side"]
        layout = self.chance.choice(["chw", "hwc"])
        self.project.set(recipes={"small": small_recipe(side, self.chance.random(), layout)})

    def do_change_resize(self):
        self.project.set(recipes={"small": small_recipe(self.chance.choice([14, 16, 20]))})

    def do_change_form(self):
        self.project.target(**PLAIN | self.chance.choice(self.forms))
        if self.project.config["targets"]["t"]["format"] == "convnet":
            self.do_change_tensors()

    def do_change_tensors(self):
        target = self.project.config["targets"]["t"]
        tensors = {} if target["format"] == "convnet" else self.chance.choice(FURTHER)
        self.project.config |= {"targets": {"t": target | {"tensors": tensors}}}

    def do_cut_tiles(self):
        self.project.target(
            **PLAIN | {"batch_size": 5, "recipe": [*small_recipe()[:3], TILES, TENSOR]}
        )

    def write_scripts(self):
        self.written = {}
        (self.project.folder / "other").mkdir()
        for name in SCRIPTS | READ_BY_SCRIPTS:
            self.edit(name)

    def edit(self, name):
        others = [number for number in range(1, 10) if number != self.written.get(name)]
        bits = self.written[name] = self.chance.choice(others)
        text = (SCRIPTS | READ_BY_SCRIPTS)[name].format(bits, bits=bits)
        (self.project.folder / name).write_text(text)

    def do_edit_function(self):
        self.edit(self.chance.choice(list(SCRIPTS)))

    def do_edit_what_a_function_reads(self):
        for name in self.chance.sample(list(READ_BY_SCRIPTS), 2):
            self.edit(name)

    def do_forget_the_path(self):
        if (self.project.out / "provenance.json").exists():
            before = identities(self.project.out)
            with contextlib.suppress(UserError):  # It may have been damaged.
                self.project.bake(datasets={"imagenet": {}}, targets={"t": DEMO})
            assert identities(self.project.out) == before

    def do_put_own_file_at_an_outputs_name(self):
        if path := self.pick(self.project.out):
            self.keep_only_others_than(path)
            path.unlink()
            self.precious.append(f"precious {self.number()}".encode())
            path.write_bytes(self.precious[-1])

    def do_set_the_clock_ahead(self):
        ahead = time.time() + 7200
        for path in (self.project.out.parent / ".tensorbake").rglob("*"):
            if path.is_file() and path.parent.name != "held":
                os.utime(path, (ahead, ahead))

    def keep_only_others_than(self, path):
        """The user may delete or damage a file of their own."""
        if path:
            self.precious = [data for data in self.precious if data != path.read_bytes()]
        return path

    def do_change_shards(self):
        self.project.set(shard_size=self.chance.choice([4, 6, 100]))

    def do_go_back(self):
        if self.configs:
            earlier = self.chance.choice(self.configs)
            self.project.config |= {key: earlier[key] for key in ("recipes", "targets")}

    def do_delete_output(self):
        if path := self.keep_only_others_than(self.pick(self.project.out)):
            path.unlink()

    def do_damage_output(self):
        self.damage(self.keep_only_others_than(self.pick(self.project.out)))

    def do_add_foreign_file(self):
        name = f"{self.chance.choice(['bin', 'meta', 'train'])}/mine{self.number()}.bin"
        (self.project.out / name).parent.mkdir(parents=True, exist_ok=True)
        (self.project.out / name).write_bytes(self.foreign.setdefault(name, b"mine"))

    def do_delete_cache(self):
        name = self.chance.choice([".cache", ".snakemake"])
        shutil.rmtree(self.project.folder / name, ignore_errors=True)

    def do_damage_cache(self):
        self.damage(self.pick(self.project.folder / ".cache"))

    def do_damage_bookkeeping(self):
        stage = self.chance.choice(["pixels", "screens", "receipts", "details", "published"])
        self.damage(self.pick(self.project.out.parent / ".tensorbake/t" / stage))

    def do_interrupt_another_build(self):
        self.configs.append(dict(self.project.config))
        self.chance.choice([self.do_change_form, self.do_change_resize])()
        process = self.project.start()
        journals = self.project.out.parent / ".tensorbake/t/journals"
        while process.poll() is None and not any(journals.glob("*")):
            time.sleep(0.005)
        time.sleep(self.chance.uniform(0, 0.2))
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, self.chance.choice([signal.SIGKILL, signal.SIGINT]))
        process.communicate()
        self.chance.choice([self.do_go_back, lambda: None])()

    def build(self):
        self.project.snakemake()

    def run_and_check(self):
        project = self.project
        before, old = identities(project.out), contents(project.out)
        try:
            clean = project.clean_build()
        except UserError:
            assert "could not be read" in project.snakemake(ok=False).err
            assert "provenance.json" not in old or contents(project.out) == old
            project.set(on_error="skip")
            return
        self.build()
        new = contents(project.out)
        assert new == clean | self.foreign
        assert set(self.precious) <= set(contents(project.out.parent).values())
        after = identities(project.out)
        assert not [
            name for name in new if old.get(name) == new[name] and before[name] != after[name]
        ]
        assert not project.plan(cache_dir=str(project.folder / ".cache/tensorbake")).stale
        self.configs.append(dict(project.config))


def play(history, left_out=(), often=()):
    events = [name for name in dir(history) if name.startswith("do_") and name not in left_out]
    events += often
    history.run_and_check()
    for _ in range(RUNS - 1):
        for event in history.chance.choices(events, k=history.chance.randint(1, 4)):
            print(event)
            getattr(history, event)()
        history.run_and_check()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(HISTORIES))
def test_history(project, seed, monkeypatch):
    monkeypatch.chdir(project.folder)
    play(History(project, seed))


class OwnCodeHistory(History):
    """Every target calls functions, one may list the dataset, and most events concern them."""

    forms = OWN_FORMS

    def do_list_with_a_function(self):
        path = str(self.project.data)
        own = {"kind": "python", "path": path, "function": "data.py:samples"}
        self.project.config |= {"datasets": {"pictures": own}}

    def do_meet_trouble(self):
        """A function fails, runs out of memory, or has a file edited under it, for one run."""
        trouble = self.chance.choice(["no answer", "std::bad_alloc", "edit"])
        self.do_edit_what_a_function_reads()
        self.project.set(on_error="skip")
        run = self.project.snakemake(ok=None, env={"TROUBLE": trouble})
        skipped = self.project.out / "skipped.jsonl"
        assert run.status or trouble == "no answer" or "RuntimeError" not in skipped.read_text()

    def do_look_in_a_notebook(self):
        recipe = [*small_recipe()[:3], BRIGHTEN, TENSOR]
        path = self.project.folder / "black.png"
        Image.new("RGB", (16, 16)).save(path)
        bits = [self.written[name] for name in ("mine.py", "parts.py", "table.txt")]
        assert tensorbake.apply_recipe(recipe, path).max() == bits[0] | bits[1] | bits[2]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(HISTORIES))
def test_history_of_own_code(project, seed, monkeypatch):
    monkeypatch.chdir(project.folder)
    own = [name for name in dir(OwnCodeHistory) if name not in dir(History)]
    often = [*own, "do_edit_function", "do_edit_what_a_function_reads", "do_change_form"]
    play(history := OwnCodeHistory(project, seed), often=often * 5)
    # With no other event beside it, which would rebuild the target anyway.
    for name in ("table.txt", "rules.cfg"):
        history.edit(name)
    history.run_and_check()


class PublishedHistory(History):
    """The same events, but the pictures lie in an archive, a table or the like. It builds in this
    process, as the workflow around the jobs is the same for every kind."""

    def __init__(self, project, seed, form):
        self.form, self.rows = form, pictures(9, (28, 28) if form in GREY_FORMS else (32, 32, 3))
        self.project = project.set(
            shard_size=4, cache_dir=str(project.folder / ".cache/tensorbake")
        )
        self.chance = random.Random(f"{seed} {form}")
        self.foreign, self.configs, self.precious = {}, [], []
        self.publish()
        self.write_scripts()
        self.do_change_form()

    def publish(self):
        self.project.set(datasets={"pictures": publish(self.form, self.project.data, self.rows)})

    def new_row(self):
        [row] = pictures(1, self.rows[0].pixels.shape, self.number())
        return row._replace(name=str(self.number()), label=self.chance.randrange(3))

    def build(self):
        self.project.bake()

    def do_move_sources(self):
        old, path = self.project.data, self.project.config["datasets"]["pictures"]["path"]
        super().do_move_sources()
        self.project.set(
            datasets={"pictures": {"path": path.replace(str(old), str(self.project.data))}}
        )

    def do_replace_image(self):
        place = self.chance.randrange(len(self.rows))
        self.rows[place] = self.rows[place]._replace(pixels=self.new_row().pixels)
        self.publish()

    def do_add_image(self):
        self.rows.insert(self.chance.randrange(len(self.rows)), self.new_row())
        self.publish()

    def do_remove_image(self):
        if len(self.rows) > 6:
            self.rows.pop(self.chance.randrange(len(self.rows)))
            self.publish()

    def do_change_tensors(self):
        target = self.project.config["targets"]["t"]
        tensors = {} if target["format"] == "convnet" else self.chance.choice(FURTHER[2:])
        self.project.config |= {"targets": {"t": target | {"tensors": tensors}}}

    def do_damage_copies(self):
        for path in sorted(self.project.folder.glob(".cache/*/unpacked-v1/*/*")):
            self.chance.choice([self.damage, os.unlink])(path)
        self.do_change_resize()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(max(1, HISTORIES // 10)))
@pytest.mark.parametrize("form", sorted((PUBLISHED | GREY_FORMS).keys() - {"folder"}))
def test_history_of_a_published_dataset(form, seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    left_out = {"do_break_image", "do_interrupt_another_build", "do_set_the_clock_ahead"}
    play(PublishedHistory(Project(tmp_path), seed, form), left_out)
