"""The `tensorbake` command.

Each public module here is one subcommand (a trailing `_` is dropped from its name). Its docstring
is its help, `configure(parser)` adds its arguments, and `run(arguments)` returns the exit status.
"""

import argparse
import importlib
import io
import sys
from collections.abc import Sequence

from tensorbake.errors import UserError, describe_os_error
from tensorbake.storage.urls import refuse_url
from tensorbake.support.plugins import plugin_names
from tensorbake.version import __version__


def build_parser(wanted: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tensorbake", description="Turn image datasets into exact model inputs."
    )
    parser.add_argument("--version", action="version", version=f"tensorbake {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    modules = {name.rstrip("_"): name for name in plugin_names(__name__)}
    # Importing the one command that is asked for keeps start-up short.
    for name in [wanted] if wanted in modules else modules:
        module = importlib.import_module(f"{__name__}.{modules[name]}")
        text = module.__doc__ or ""
        command = commands.add_parser(
            name,
            help=text.partition("\n")[0],
            description=text,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        command.set_defaults(run=module.run, passed_on=None, takes_urls=False, url_advice="")
        module.configure(command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale may lack a character of some name.
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    parser = build_parser(words[0] if words else None)
    arguments, unknown = parser.parse_known_args(words)
    if arguments.passed_on is not None:
        arguments.passed_on = unknown
    elif unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    try:
        own = vars(arguments) | {"passed_on": None}
        for value in () if arguments.takes_urls else own.values():
            refuse_url(value, f"`tensorbake {words[0]}`", arguments.url_advice)
        status: int = arguments.run(arguments)
        return status
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
    except BrokenPipeError:
        pass
    except OSError as error:
        print(f"error: {describe_os_error(error)}", file=sys.stderr)
    except MemoryError:
        print("error: out of memory", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 1
