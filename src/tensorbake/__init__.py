"""Turn image datasets into exact model inputs."""

__version__ = "0.1.0"
