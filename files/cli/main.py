"""Finds the command and runs it. Only that command is imported, which keeps the start quick."""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from types import ModuleType

from ...plugins.module_utils.errors import NodemendError, explain
from ...plugins.module_utils.text import printable
from ..common.arguments import Parser
from . import commands

INTRODUCTION = """usage: nodemend COMMAND [OPTIONS]

Runs jobs on a cluster that repairs its own nodes.

commands:
{commands}

examples:
  nodemend submit --time 2h job.sh
  nodemend logs --follow 17
  nodemend drain 'n[3-4]' --reason 'new memory'

`nodemend COMMAND --help` says more. The config is $NODEMEND_CONFIG, or else /etc/nodemend/client.yml."""


def names() -> list[str]:
    """All commands."""
    files = os.listdir(commands.__path__[0])
    return sorted(name[:-3].replace("_", "-") for name in files if name.endswith(".py") and name[0] != "_")


def load(name: str) -> tuple[ModuleType, Parser]:
    """A command's module and its parser."""
    module = importlib.import_module(f"{commands.__name__}.{name.replace('-', '_')}")
    summary, _, rest = (module.__doc__ or "").partition("\n")
    parser = Parser(
        prog=f"nodemend {name}",
        description=summary,
        epilog=rest.strip("\n"),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    module.configure(parser)
    return module, parser


def main() -> int:
    """The entry point. A standard stream that is closed counts as /dev/null."""
    for name in ("stdin", "stdout", "stderr"):
        stream = getattr(sys, name) or os.fdopen(os.open(os.devnull, os.O_RDWR), "r+")
        stream.reconfigure(errors="backslashreplace")
        setattr(sys, name, stream)
    try:
        try:
            return _dispatch(*sys.argv[1:])
        finally:
            _flush()
    except BrokenPipeError:
        return 141
    except (NodemendError, OSError, UnicodeError) as error:
        text = f"{error.object!s:.200} is not UTF-8 text" if isinstance(error, UnicodeEncodeError) else explain(error)
        print(f"nodemend: {printable(text)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _flush() -> None:
    """Write what is buffered, or drop it, so that the interpreter does not complain of it again at its exit."""
    try:
        sys.stdout.flush()
    finally:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _dispatch(name: str = "--help", *arguments: str) -> int:
    if name == "help" and arguments:
        return _dispatch(arguments[0], "--help")
    if name in ("-h", "--help", "help"):
        print(INTRODUCTION.format(commands="\n".join(f"  {each:<14}{load(each)[1].description}" for each in names())))
        return 0
    if name == "--version":
        from ...plugins.module_utils.yaml_file import read_yaml

        print("nodemend", read_yaml(os.path.join(commands.__path__[0], "../../../galaxy.yml"))["version"])
        return 0
    if name not in names():
        from ...plugins.module_utils.records import suggest

        Parser(prog="nodemend").error(f"there is no command {name!r}; {suggest(name, names())}")
    module, parser = load(name)
    return int(module.run(parser.parse_args(arguments)))


if __name__ == "__main__":
    sys.exit(main())
