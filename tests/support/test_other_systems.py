"""The branches for macOS, taken on this system. They stand in for no run on a Mac."""

import subprocess
import sys

import pytest

from tensorbake.errors import UserError
from tensorbake.formats._names import check_names

ORPHAN = """
import os, sys, time
from tensorbake.support.processes import Child
sys.platform = PLATFORM
started, tell = os.pipe()
Child(lambda: (os.write(tell, b"."), time.sleep(30), print("survived")), "a test")
os.read(started, 1)
os._exit(0)
"""


@pytest.mark.parametrize("platform", [sys.platform, "darwin"], ids=["here", "macOS"])
def test_a_worker_ends_with_its_job(platform):
    program = ORPHAN.replace("PLATFORM", repr(platform))
    # The pipes stay open until the worker has ended too.
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    "names", [("A.bin", "a.bin"), ("\u00e9.bin", "e\u0301.bin"), ("Cat", "cat/1.bin")]
)
def test_names_that_are_one_file_on_macos_are_refused_there(names, monkeypatch):
    pairs = list(zip(names, ("first.png", "second.png"), strict=True))
    monkeypatch.setattr(sys, "platform", "linux")
    check_names(pairs)
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(UserError, match=r"used twice\n.*first.png.*second.png"):
        check_names(pairs)
