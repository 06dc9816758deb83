import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from pictures import encode, scene

from tensorbake.imaging import native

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


@pytest.fixture(params=["native", "fallback"])
def either_path(request, monkeypatch):
    monkeypatch.setenv("TENSORBAKE_NO_NATIVE", "1" if request.param == "fallback" else "0")
    if request.param == "native" and not native.available():
        pytest.skip("the C library is not built")


@pytest.fixture(scope="session")
def photographs():
    """Generated JPEGs of awkward sizes, and some real ones if they are at hand."""
    # Times 640 / 147, a side of 147 rounds up to 641.
    sizes = (375, 500), (501, 333), (147, 90), (256, 256), (259, 701), (640, 427), (800, 803)
    files = [encode(scene(*size, seed), "JPEG") for seed, size in enumerate(sizes)]
    if folder := os.environ.get("TENSORBAKE_TEST_DATA"):
        real = sorted(Path(folder, "data/imagenet").glob("*/*"))
        step = 1 if os.environ.get("TENSORBAKE_TEST_ALL_IMAGES") else 30
        files += [path.read_bytes() for path in real[::step]]
    return files


@pytest.fixture(scope="session")
def server():
    pytest.importorskip("obstore")
    from s3_server import Server

    yield (server := Server())
    server.close()


@pytest.fixture
def bucket(server, monkeypatch, tmp_path):
    """No client may look for credentials or servers anywhere else."""
    from s3_server import KEY, SECRET, TOKEN, Bucket

    from tensorbake.storage import forget_listings, requests

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "ENDPOINT_URL": server.endpoint,
        "ACCESS_KEY_ID": KEY,
        "SECRET_ACCESS_KEY": SECRET,
        "SESSION_TOKEN": TOKEN,
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": tmp_path / "aws-config",
        "SHARED_CREDENTIALS_FILE": tmp_path / "aws-credentials",
    }.items():
        monkeypatch.setenv(f"AWS_{name}", str(value))
    requests.aws_options.cache_clear()
    forget_listings()
    return Bucket(server)


def pytest_make_parametrize_id(val, argname):
    """An archive's bytes hold the time, and every worker must give its tests the same names."""
    return argname if isinstance(val, bytes) else None
