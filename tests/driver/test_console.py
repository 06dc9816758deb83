"""What a run prints."""

import contextlib
import json
import os
import pty
import re
import subprocess
import termios

import pytest
from project import ROOT, Project

from tensorbake.cli import main


@pytest.mark.slow
def test_a_build_is_quiet_and_the_log_has_the_rest(project):
    plan = project.tensorbake("run", "t", "-n")
    assert plan.out == project.tensorbake("plan", "t").out and not plan.err
    run = project.tensorbake("run", "t")
    assert len(run.text.splitlines()) == 1 and "10 samples: 10 decoded" in run.err
    assert "decode_shard of t: samples 1 to 4 of 10" in run.log
    assert len(project.tensorbake("run", "t").text.splitlines()) <= 4
    assert "rule emit_shard:" in project.target(batch_size=2).tensorbake("run", "t", "-v").err


def test_a_dry_run_says_which_samples_each_job_covers(project):
    project.set(evaluations={"e": {"target": "t", "runner": {"command": "true {outputs}"}}})
    said = project.snakemake("e", "-n").text
    for rule in ("decode_shard", "emit_shard"):
        ranges = re.findall(rf"message: {rule} of t: samples (\d+) to (\d+) of 10", said)
        assert sorted(ranges) == [("1", "4"), ("5", "8"), ("9", "10")]
    assert "run_model of e: input files 7 to 10 of 10" in said
    assert said.count("rule decode_shard:") == 3 and "output: results/.tensorbake/t/pixels/" in said


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar(project):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    subprocess.run(project.command(), cwd=project.folder, stderr=theirs, check=True)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            shown += chunk
    assert b"10/10" in shown and b"images/s" in shown


@pytest.mark.slow
def test_the_cause_of_a_failure_comes_last(project):
    (project.data / "ant/empty.png").write_bytes(b"")
    lines = project.tensorbake("run", "t", ok=False).err.splitlines()
    assert len(lines) <= 10 and lines[0].startswith("Error in rule screen_samples (log: ")
    assert lines[-3] == "error: 1 of 11 images could not be read"


def test_snakemakes_own_errors_are_shown(project):
    run = project.tensorbake("run", "t", "--forcerun", "no_such_rule", ok=False)
    assert "MissingRuleException" in run.err


def test_the_plan_is_brief_about_demo_data(project, monkeypatch, capsys):
    monkeypatch.chdir(project.save().parent)
    assert main(["plan"]) == 0
    (demo,) = [line for line in capsys.readouterr().out.splitlines() if "coco_val_bin" in line]
    assert "imagenet_convnet" in demo and "demo data" in demo
    assert main(["plan", "t", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)["targets"]["t"]
    assert (facts["status"], facts["samples"], facts["reasons"]) == ("stale", 10, ["not built yet"])


def test_recipes_shows_the_own_and_the_default_ones(project, monkeypatch, capsys):
    monkeypatch.chdir(project.save().parent)
    assert main(["recipes"]) == main(["recipes", "small"]) == 0
    shown = capsys.readouterr().out
    assert "From your config: decode, resize" in shown and "default of imagenet_val_bin" in shown
    assert "- crop: {height: 12" in shown


@pytest.mark.slow
def test_both_snakefiles_are_one_workflow(tmp_path):
    project = Project(tmp_path)
    command = project.command("-n")
    plain = project.add_pictures().execute(command).jobs
    command[command.index(ROOT / "Snakefile")] = ROOT / "workflow/Snakefile"
    run = project.execute(command)
    assert plain.pop("(all)") == run.jobs["all"]
    assert run.jobs == plain | {"all": "1"} and "workflow specific profile" in run.err


@pytest.mark.slow
def test_demo_targets_beside_the_users_own_can_be_left_out(project):
    assert "`tensorbake run t`" in project.snakemake("all", "-n").text
    assert "tensorbake run" not in project.snakemake("imagenet_val_bin", "-n").text
