"""The `nodemend-server` command."""

import argparse
import json
import sys
from contextlib import closing

from ...plugins.module_utils.errors import NodemendError
from ...plugins.module_utils.records import build
from ..common.daemon import run_program
from .access import credentials
from .config import read_config, read_storage
from .store import database


def run(args: argparse.Namespace) -> None:
    """Serve until SIGTERM."""
    from .serving import serve

    serve(read_config(args.config))


def validate(args: argparse.Namespace) -> None:
    """Check a config file and the certificate that it names."""
    config = read_config(args.config)
    config.tls()
    if not config.database:
        database.refuse_moved(config.state_dir)


def connect(args: argparse.Namespace) -> None:
    """Check that PostgreSQL lets the server in, and that it holds the cluster if there is one. Nothing is changed."""
    from .store import moving

    moving.try_out(read_storage(args.config))


def backup(args: argparse.Namespace) -> None:
    """Copy the database, also while the server runs."""
    read_storage(args.config).back_up(args.destination)


def move(args: argparse.Namespace) -> None:
    """Move the SQLite database of a stopped server into PostgreSQL, or restore a backup there."""
    from .store import moving

    moving.move(read_storage(args.config), args.backup, replace=args.replace)
    print("PostgreSQL holds the cluster")


def erase(args: argparse.Namespace) -> None:
    """Delete all that the stopped servers keep in PostgreSQL."""
    from .store import moving

    moving.erase(read_storage(args.config))


def grant(args: argparse.Namespace) -> None:
    """Admit the hosts listed on standard input as JSON: name, sha256 and duties of each."""
    try:
        grants = build(list[credentials.Grant], json.load(sys.stdin), "grants")
    except ValueError as error:
        raise NodemendError(f"standard input is not JSON: {error}") from None
    with closing(read_storage(args.config).connect()) as db:
        db.execute("BEGIN IMMEDIATE")
        changed = [wanted.name for wanted in grants if credentials.grant(db, wanted)]
        db.rollback() if args.check else db.commit()
    print(json.dumps({"changed": changed}))


def revoke(args: argparse.Namespace) -> None:
    """Shut hosts out and forget them."""
    with closing(read_storage(args.config).connect()) as db:
        db.execute("BEGIN IMMEDIATE")
        changed = [name for name in args.names if credentials.revoke(db, name)]
        db.commit()
    print(json.dumps({"changed": changed}))


def _move_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("backup", nargs="?", help="a backup to restore; default: the server's own database")
    parser.add_argument("--replace", action="store_true", help="delete the cluster that PostgreSQL holds")


def main() -> int:
    """The entry point."""
    return run_program(
        "nodemend-server",
        "The Nodemend management server.",
        {command.__name__: command for command in (run, validate, connect, backup, move, erase, grant, revoke)},
        backup=lambda parser: parser.add_argument("destination"),
        move=_move_options,
        erase=lambda parser: parser.add_argument("--yes", action="store_true", required=True, help="it is for good"),
        grant=lambda parser: parser.add_argument("--check", action="store_true", help="change nothing"),
        revoke=lambda parser: parser.add_argument("names", nargs="+", metavar="HOST"),
    )


if __name__ == "__main__":
    sys.exit(main())
