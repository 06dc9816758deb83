"""The release number, apart from `__init__.py` so that any layer can import it."""

__version__ = "0.1.0"
