import os

import pytest

pytest.importorskip("obstore")


@pytest.fixture(scope="session")
def server():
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


@pytest.fixture
def remote(project, bucket):
    """The project, with its pictures in the bucket."""
    return project.set(datasets={"pictures": {"path": bucket.put_folder(project.data, "data")}})
