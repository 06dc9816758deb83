import json

import jsonschema
import pytest
import yaml
from project import ROOT, small_recipe

from tensorbake.config.loading import load_config
from tensorbake.config.reading import read_config_file
from tensorbake.errors import UserError


def target(**keys):
    return {"targets": {"imagenet_val_bin": keys}}


MISTAKES = [
    (target(batchsize=2), "targets.imagenet_val_bin: unknown key `batchsize`.*`batch_size`"),
    (target(tail="padd"), "imagenet_val_bin.tail: .*Did you mean `pad`"),
    (target(label_offset=2**70), "imagenet_val_bin.label_offset"),
    (target(batch_size=0), "imagenet_val_bin.batch_size"),
    (target(format="bni"), "unknown format `bni`"),
    (target(subset={"cont": 3}), "subset: unknown key `cont`.*`count`"),
    (target(tensors={"m": {"derive": "mask"}}), "tensors.m.derive: .*Choose from: .*valid_mask"),
    (target(tensors={"m": {"recipee": "smlp"}}), "tensors.m: unknown key `recipee`.*`recipe`"),
    ({"datasets": {"coco": {"pth": "x"}}}, "datasets.coco: unknown key `pth`.*`path`"),
    ({"recipes": {"smlp": [{"resise": {}}]}}, "recipes.smlp.*Did you mean `resize`"),
    ({"limits": {"max_pixel": 1}}, "Did you mean `max_pixels`"),
    ({"on_error": "ignore"}, "on_error: .*fail, skip"),
    ({"imagenet": None}, "imagenet: expected the dataset's path"),
    ({"targets": []}, "targets: expected a mapping"),
]
MISTAKES_OF_MEANING = [
    ({"imagnet": "/x"}, "unknown config key `imagnet`. Did you mean `imagenet`"),
    (target(recipe="smpl"), "unknown recipe `smpl`. Did you mean `smlp`"),
    (target(dataset="COCO"), "unknown dataset `COCO`. Did you mean `coco`"),
    (
        {
            "recipes": {
                "smlp": [small_recipe()[0], {"tensor": {"layout": "chw", "dtype": "int128"}}]
            }
        },
        "unknown value `int128`. Choose from: .*int8",
    ),
    (target(dataset="cocoa"), "unknown dataset `cocoa`. Did you mean `coco`"),
    (target(subset={"exclude": "imagenet_val_bin"}), "would come to exclude itself"),
    (target(subset={"exclude": "calibration"}), "unknown target `calibration`"),
    (target(tensors={"mask": {}}), "give `recipe`, or `derive`"),
    (target(tensors={"image": {"recipe": "smlp"}}), "`image` is the main tensor"),
    (target(naming={"stem": None}), "put a template in quotes"),
    (target(subset={"count": 1, "first": 1}), "exactly one of"),
    ({"targets": {"a/b": {"dataset": "coco", "format": "bin"}}}, "a target's name"),
    ({"targets": {"all": {"dataset": "coco", "format": "bin"}}}, "a rule of this name"),
]


@pytest.mark.parametrize(("settings", "message"), MISTAKES + MISTAKES_OF_MEANING)
def test_a_mistake_is_named(settings, message):
    with pytest.raises(UserError, match=message):
        load_config(settings)


def test_the_schema_agrees_with_the_model(project):
    validator = jsonschema.Draft202012Validator(json.loads(project.tensorbake("schema").out))
    validator.validate(yaml.safe_load((ROOT / "config/config.yaml").read_text()))
    validator.validate(project.config | target(batch_size="all") | {"imagenet": "/data"})
    assert not [settings for settings, _ in MISTAKES if validator.is_valid(settings)]


def test_keys_merge_and_lists_are_replaced(project):
    config = load_config(
        target(batch_size=8) | {"recipes": {"smlp": project.config["recipes"]["small"][::4]}}
    )
    merged = config.targets["imagenet_val_bin"]
    assert (merged.format_keys["batch_size"], merged.recipe, len(config.recipes["smlp"])) == (
        8,
        "smlp",
        2,
    )


def test_values_from_the_command_line_get_their_types():
    config = load_config(target(batch_size="8", meta="true") | {"imagenet": 2012})
    merged = config.targets["imagenet_val_bin"]
    assert (
        merged.format_keys["batch_size"],
        merged.format_keys["meta"],
        config.datasets["imagenet"]["path"],
    ) == (
        8,
        True,
        "2012",
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("on_error: skip".encode("utf-16"), "not UTF-8"),
        (b"targets:\n\tt: 1", "line 2.*not tabs"),
        (b"- a", "expected `key: value`"),
        (b"on_error: skip\non_error: fail", "line 2.*`on_error` twice"),
    ],
)
def test_unreadable_config_files(tmp_path, data, message):
    (tmp_path / "c.yaml").write_bytes(data)
    with pytest.raises(UserError, match=f"c.yaml.*{message}"):
        read_config_file(tmp_path / "c.yaml")


def test_a_config_saved_on_windows(project):
    (project.folder / "c.yaml").write_bytes(b"\xef\xbb\xbfon_error: skip\r\n\r\nimagnet: x\r\n")
    command = [*project.command(), "--configfile", "c.yaml"]
    assert "unknown config key `imagnet`" in project.execute(command, ok=False).err


def test_a_wrong_path_never_falls_back_to_demo_data(project):
    run = project.snakemake("imagenet_val_bin", "--config", "imagenet=no/such", ok=False)
    assert "error: " in run.err and "no/such" in run.err and "demo" not in run.err
    assert not (project.out.parent / "imagenet_val_bin").exists()


def test_a_target_that_is_not_asked_for_is_not_planned(project):
    project.snakemake("t", "-n", "--config", "imagenet=no/such")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["imagenet_val"], "Did you mean `imagenet_val_bin`"),
        (["--config", "imagenet=/x", "t"], "Targets go before --config"),
        (["t", "--config", "datasets.imagenet.path=/x"], "imagenet=PATH"),
    ],
)
def test_mistakes_on_the_command_line(project, words, message):
    assert message in project.tensorbake("run", *words, ok=False).err


def test_outputs_within_the_dataset_do_not_become_a_class(project):
    run = project.set(output_dir="data/baked").snakemake(ok=False)
    assert "data/baked/t lies within the dataset" in run.err
