import pytest

pytest.importorskip("obstore")


@pytest.fixture
def remote(project, bucket):
    """The project, with its pictures in the bucket."""
    return project.set(datasets={"pictures": {"path": bucket.put_folder(project.data, "data")}})
