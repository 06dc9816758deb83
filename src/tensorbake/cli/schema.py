"""Print the config's JSON schema, for editors and other validators."""

import argparse
import json

from tensorbake.config.schema import config_schema


def configure(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace) -> int:
    print(json.dumps(config_schema(), indent=2))
    return 0
