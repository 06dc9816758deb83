import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and expected outputs; tests that need it skip without it."""
    folder = os.environ.get("TENSORBAKE_TEST_DATA")
    if not folder:
        pytest.skip("TENSORBAKE_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture
def project(tmp_path):
    from project import Project

    return Project(tmp_path / "project").add_pictures()


@pytest.fixture
def in_the_project(project, monkeypatch):
    """For tests of the user's own code, whose paths start at the working directory."""
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    project.set(cache_dir=str(project.folder / "cache")).target(naming="stem")


def pytest_runtest_setup(item):
    if item.get_closest_marker("thorough") and "TENSORBAKE_THOROUGH" not in os.environ:
        pytest.skip("TENSORBAKE_THOROUGH is not set")


def pytest_make_parametrize_id(val, argname):
    """An archive's bytes hold the time, and every worker must give its tests the same names."""
    return argname if isinstance(val, bytes) else None
