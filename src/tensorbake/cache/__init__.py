"""What lies in `cache_dir`: prepared pixels, and the listings of archives."""

from pathlib import Path


def pixels_folder(cache_dir: str, version: int = 2) -> Path:
    return Path(cache_dir, f"pixels-v{version}")


def index_folder(cache_dir: str) -> Path:
    return Path(cache_dir, "index-v1")
