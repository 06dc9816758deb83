"""Slips that would lose work or give a wrong result are refused, and earlier outputs stay whole."""

import errno
import os
import shutil
import time
import zipfile

import pytest
import yaml
from project import Project, contents, draw, identities, small_recipe

from tensorbake.builder.jobs import harness
from tensorbake.builder.outputs import folder as folder_module
from tensorbake.builder.plan.disk import needed
from tensorbake.builder.plan.staging import stage
from tensorbake.cli import main
from tensorbake.config.loading import load_config
from tensorbake.config.reading import read_settings
from tensorbake.driver import machine
from tensorbake.errors import UserError
from tensorbake.recipes.recipe import Recipe

DECODE, *_, NORMALIZE, TENSOR = small_recipe()
PAD = {"pad": {"height": 50, "width": 50, "align": "center"}}


def kept_elsewhere(project):
    return list(contents(project.out.parent / ".tensorbake/t/displaced").values())


def test_demo_data_never_replaces_real_outputs(project, monkeypatch, capsys):
    monkeypatch.chdir(project.folder)
    words = project.folder / "my words"
    draw(words / "a.png", 1)
    out = project.bake("mmocr_test_bin", ocr=str(words))
    before = identities(out)
    said = project.tensorbake("run", "mmocr_test_bin", ok=False).err
    assert f"built from {words}" in said and f"--config 'ocr={words}'" in said
    assert main(["plan"]) == main(["preview", "mmocr_test_bin"]) == 0
    shown = capsys.readouterr()
    assert f"a run would be refused: results/mmocr_test_bin was built from {words}" in shown.out
    assert not shown.err
    for lost in (out / "provenance.json", out.parent / ".tensorbake"):
        shutil.move(lost, project.folder / "aside")
        with pytest.raises(UserError, match="demo data would replace it"):
            project.plan("mmocr_test_bin")
        shutil.move(project.folder / "aside", lost)
    assert identities(out) == before
    shutil.rmtree(out)
    assert len(list(project.bake("mmocr_test_bin").glob("bin/*"))) == 14


@pytest.mark.parametrize("error", [MemoryError(), OSError(errno.EIO, "Input/output error")])
def test_a_passing_failure_is_not_remembered(project, monkeypatch, error):
    def fail(*arguments):
        raise error

    project.set(on_error="skip")
    with monkeypatch.context() as patch, pytest.raises(type(error)):
        patch.setattr(Recipe, "prepare_source", fail)
        project.bake()
    assert contents(project.bake())["skipped.jsonl"] == b""
    assert len(project.manifest()) == 10


@pytest.mark.parametrize("keys", [{"naming": "stem"}, {"batch_size": 3}])
def test_a_final_pad_rejects_before_any_output_changes(project, keys):
    before = identities(project.target(recipe=[DECODE, NORMALIZE, PAD, TENSOR], **keys).bake())
    draw(project.data / "ant/0.png", 20)
    draw(project.data / "cat/big.png", 21, (60, 60))
    with pytest.raises(UserError, match=r"cat/big\.png +too large to pad"):
        project.bake()
    assert identities(project.out) == before
    assert contents(project.set(on_error="skip").bake()) == project.clean_build()
    assert len(project.manifest()) == 11


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"batch_size": 4, "recipe": [DECODE, TENSOR]}, "would mix shapes"),
        ({"naming": "x{tensor_height}"}, "would be used twice"),
        ({"lists": [{"file": "texts.txt", "line": "{text}"}]}, "has no `text`"),
        ({"suffix": "." + "x" * 300}, "would be too long"),
        ({"suffix": "." + "x" * 300, "batch_size": 4}, "would be too long"),
        ({"recipe": [DECODE, {"python": {"function": "f.py:f", "args": {"a": 2**64}}}]}, "64 bits"),
        ({"batch_size": 10**9, "tail": "short"}, "set `batch_size: all`"),
        (
            {
                "recipe": [
                    DECODE,
                    {"pad": {"height": 60000, "width": 60000, "align": "center"}},
                    TENSOR,
                ]
            },
            "max_pixels",
        ),
    ],
)
def test_all_else_is_refused_before_any_output_changes(project, keys, message):
    before = identities(project.bake())
    with pytest.raises(UserError, match=message):
        project.target(**keys).bake()
    assert identities(project.out) == before


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


@pytest.mark.parametrize(
    "arrange",
    [
        lambda p: p.set(output_dir=str(p.data)),
        lambda p: p.set(output_dir=str(p.data / "ant/../bee/out")),
        lambda p: p.set(cache_dir=str(p.data / "cache")),
        lambda p: link(p.out, p.data),
        lambda p: link(p.out.parent, p.data / "ant"),
        lambda p: link(p.out / "bin", p.data / "ant"),
        lambda p: link(p.out / "bin", p.folder),
        lambda p: link(p.data / "more", p.out.parent),
    ],
)
def test_outputs_inside_the_dataset_are_refused(project, arrange):
    arrange(project)
    with pytest.raises(UserError, match="lies within"):
        project.plan()


def test_outputs_may_lie_beside_a_split_or_in_a_hidden_folder(project):
    project.plan(output_dir=str(project.data / ".out"))
    draw(project.folder / "val/n01440764/a.png", 1)
    project.plan("imagenet_val_bin", imagenet=str(project.folder))


@pytest.mark.parametrize("part", ["", "bin"])
def test_two_targets_in_one_folder_are_refused(project, part, tmp_path):
    project.bake()
    link(project.out.parent / "u" / part, project.out / part)
    project.set(targets={"u": project.config["targets"]["t"]})
    for name in "tu":
        with pytest.raises(UserError, match="would share"):
            project.plan(name)
    other = Project(tmp_path / "other").add_pictures()
    link(other.out, project.out)
    with pytest.raises(UserError, match="belongs to another target"):
        other.plan()


def test_a_file_with_our_bytes_is_not_taken_over(project):
    theirs = project.target(naming="stem").clean_build()["bin/000.bin"]
    (project.out / "bin").mkdir(parents=True)
    (project.out / "bin/000.bin").write_bytes(theirs)
    project.bake()
    assert contents(project.target(naming="batch").bake()) == project.clean_build()
    assert kept_elsewhere(project) == [theirs]


@pytest.mark.parametrize("name", ["bin/000.bin", "labels.npy", "checksums.xxh128"])
@pytest.mark.parametrize("naming", ["stem", "batch"])
def test_a_file_put_in_place_of_ours_is_kept(project, name, naming):
    (project.target(naming="stem").bake() / name).write_bytes(b"precious")
    assert contents(project.target(naming=naming).bake()) == project.clean_build()
    assert kept_elsewhere(project) == [b"precious"]


def test_an_old_name_in_an_emptied_folder_is_left_alone(project):
    ours = (project.target(naming="stem").bake() / "bin/000.bin").read_bytes()
    shutil.rmtree(project.out)
    (project.out / "bin").mkdir(parents=True)
    (project.out / "bin/000.bin").write_bytes(ours)
    assert contents(project.target(naming="batch").bake())["bin/000.bin"] == ours


def test_touched_outputs_are_still_ours(project):
    for path in project.target(naming="stem").bake().rglob("*.*"):
        os.utime(path, (1, 1))
    assert contents(project.target(naming="batch").bake()) == project.clean_build()
    assert not kept_elsewhere(project)


def test_what_a_kill_left_on_another_disk_is_removed(project):
    project.bake()
    (project.out / "bin/.0123456789abcdef.tensorbake-tmp").write_bytes(b"half")
    (project.out.parent / ".tensorbake/t/journals/killed").write_bytes(b"bin/batch-00010.bin\0/1\0")
    assert contents(project.bake()) == project.clean_build()


@pytest.mark.slow
def test_bookkeeping_from_a_fast_clock(project):
    project.set(cache_dir=str(project.folder / "cache")).bake()
    for path in (project.out.parent / ".tensorbake").rglob("*-0"):
        os.utime(path, (time.time() + 7200,) * 2)
    (project.out / "bin/batch-00001.bin").unlink()
    project.snakemake()
    assert contents(project.out) == project.clean_build()


@pytest.mark.parametrize("name", ["0412", "2026_12_25", "2026-12-25", "2026-25-12", "1.10", "no"])
def test_a_path_stays_as_typed(tmp_path, name):
    file = tmp_path / "config.yaml"
    file.write_text(f"output_dir: {name}\ncoco: {name}\ndatasets: {{ocr: {{path: {name}}}}}")
    config = load_config(read_settings([file], [f"cache_dir={name}", f"imagenet={name}"]))
    paths = [config.datasets[key]["path"] for key in ("coco", "ocr", "imagenet")]
    assert [config.output_dir, config.cache_dir, *paths] == [name] * 5


def test_snakemake_does_not_retype_a_path(project):
    project.data.rename(project.folder / "2026_12")
    text = yaml.safe_dump(project.config) + "output_dir: 0412\n"
    (project.folder / "typed.yaml").write_text(text)
    command = [*project.command("t", "-n")[:-1], "typed.yaml", "--config", "pictures=2026_12"]
    assert "0412/t" in project.execute(command).err
    (project.folder / "typed.yaml").write_text(text.replace("0412", "2026-25-12"))
    words = ["run", "t", "-n", "-v", "--configfile", "typed.yaml", "-C", "pictures=2026_12"]
    assert "2026-25-12/t" in project.tensorbake(*words).err


def test_a_path_that_is_not_utf8_is_named():
    with pytest.raises(UserError, match=r"datasets\.coco\.path: caf.* is not UTF-8"):
        load_config({"coco": os.fsdecode(b"caf\xe9")})


def test_the_disk_estimate_looks_at_real_images(project):
    draw(project.folder / "one.png", 1, (32, 32))
    with zipfile.ZipFile(project.folder / "small.zip", "w") as archive:
        for number in range(100):
            archive.write(project.folder / "one.png", f"{number}.png")
    plan = project.target(recipe=[DECODE, TENSOR]).plan(pictures=str(project.folder / "small.zip"))
    assert needed(plan).outputs == pytest.approx(100 * 32 * 32 * 3 * 4, rel=0.1)


def test_times_that_another_node_sees_differently_are_no_change(project, monkeypatch):
    monkeypatch.setattr(folder_module.Folder, "altered", lambda self, names, stamps: names)
    assert "provenance.json" in contents(project.bake())


def test_a_job_outlasts_a_passing_error_and_stops_when_it_is_replaced(project, monkeypatch):
    def stale_handle(path):
        raise OSError(errno.ESTALE, "Stale file handle")

    stage(plan := project.plan())
    job = harness.TargetJob(plan.state, plan.build.screen_job, 1)
    with monkeypatch.context() as patch:
        patch.setattr(harness.os, "stat", stale_handle)
        job.report()
    stage(plan)
    with pytest.raises(UserError, match="another has taken over"):
        job.report()


@pytest.mark.parametrize(
    ("own", "files"),
    [
        (
            "0::/slurm/job_7/step_0\n",
            {"slurm/job_7/memory.max": "3000000", "slurm/job_7/step_0/memory.max": "max"}
            | {"slurm/job_7/step_0/cpu.max": "50000 100000", "slurm/job_8/memory.max": "1"},
        ),
        (
            "4:memory:/job\n2:cpu,cpuacct:/job\n",
            {"memory/job/memory.limit_in_bytes": "3000000", "cpu/job/cpu.cfs_quota_us": "50000"}
            | {"cpu/job/cpu.cfs_period_us": "100000"},
        ),
    ],
)
def test_limits_are_those_of_the_own_cgroup(tmp_path, monkeypatch, own, files):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    assert (machine.usable_cores(), machine.usable_memory_mb()) == (1, 3)


@pytest.mark.slow
def test_a_finished_run_leaves_no_link_and_survives_a_damaged_record(project):
    project.snakemake()
    assert not [path for path in project.out.parent.rglob("*") if path.is_symlink()]
    before = identities(project.out)
    for stage_name in ("pixels", "screens"):
        record = next((project.out.parent / ".tensorbake/t" / stage_name).iterdir())
        record.write_text("junk")
        os.utime(record, (time.time() + 5,) * 2)
    assert "up to date" in project.snakemake().err
    assert identities(project.out) == before
