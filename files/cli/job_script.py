"""Reads a job script and its `#SBATCH` lines."""

from __future__ import annotations

import argparse
import io
import itertools
import os
import re
import shlex
import sys
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

from ...plugins.module_utils.errors import NodemendError
from .job_options import add_job_options

MAX_SCRIPT = 2 << 20
MAX_DIRECTIVES = 1000
MAX_WORDS = 200
MAX_HEADER = 256 << 10
# They steer accounting or placement, and leave the job's result as it is.
_WITHOUT_EFFECT = (
    "-A",
    "--account",
    "-q",
    "--qos",
    "--comment",
    "--wckey",
    "--reservation",
    "-M",
    "--clusters",
    "--hint",
    "-m",
    "--distribution",
    "--threads-per-core",
    "--ntasks-per-core",
    "--ntasks-per-socket",
    "--cores-per-socket",
    "--sockets-per-node",
    "--switches",
    "--time-min",
    "--gpu-bind",
    "--mem-bind",
    "--gres-flags",
    "--profile",
    "--kill-on-invalid-dep",
)
_FLAGS_WITHOUT_EFFECT = ("-s", "--oversubscribe", "--contiguous", "--spread-job", "--parsable", "--get-user-env")


class Script(NamedTuple):
    """A script and its options. `notes` name the lines that have no effect."""

    text: str
    options: argparse.Namespace
    notes: list[str]
    for_slurm: bool


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise NodemendError(message)


class _Note(argparse.Action):
    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        namespace.without_effect.append(option_string)


def read_script(path: str) -> Script:
    """The script in a file, or for `-` on standard input."""
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb") as file:
            content = file.read(MAX_SCRIPT + 1)
    except OSError as error:
        raise NodemendError(f"cannot read {path}: {error.strerror}; to run a command, put -- before it") from None
    return parse_script(content, path)


def parse_script(content: bytes, path: str) -> Script:
    """Read a script. A file that a Windows editor saved becomes the script that its author saw."""
    if b"\0" in content[:1024]:
        raise NodemendError(
            f"{path} is a program, or text in UTF-16; put -- before a program, and save a script as UTF-8"
        )
    if len(content) > MAX_SCRIPT:
        raise NodemendError(f"{path} is larger than {MAX_SCRIPT >> 20} MiB, the limit for a script")
    text = os.fsdecode(content.removeprefix(b"\xef\xbb\xbf")).replace("\r\n", "\n")
    if not text.strip():
        raise NodemendError(f"{path} is empty")
    if "\r" in text and "\n" not in text:
        raise NodemendError(f"{path} ends its lines with CR alone; save it with Unix line ends")
    parser = _Parser(add_help=False)
    add_job_options(parser)
    parser.add_argument(*_WITHOUT_EFFECT, action=_Note, default=argparse.SUPPRESS)
    parser.add_argument(*_FLAGS_WITHOUT_EFFECT, action=_Note, nargs=0, default=argparse.SUPPRESS)
    options, notes, in_header, for_slurm = argparse.Namespace(), [], True, False
    directives = size = 0
    for number, line in enumerate(text.split("\n"), 1):
        where = f"{path}, line {number}"
        if not re.match(r"#SBATCH(\s|-|$)", line):
            if re.match(r"\s+#SBATCH\s+-|#sbatch\s+-", line) and in_header:
                notes.append(f"{where} has no effect, as in Slurm: #SBATCH must begin the line, in capitals")
            in_header = in_header and (not line.strip() or line.lstrip().startswith("#"))
        elif not in_header:
            notes.append(f"{where} has no effect, as in Slurm: it comes after the first command")
        else:
            directives, size = directives + 1, size + len(line)
            if directives > MAX_DIRECTIVES or size > MAX_HEADER:
                raise NodemendError(
                    f"{where}: a script has at most {MAX_DIRECTIVES} #SBATCH lines, of {MAX_HEADER >> 10} KiB in all"
                )
            for_slurm, options.without_effect = True, []
            _apply(parser, line[len("#SBATCH") :], options, where)
            notes += [f"{where}: {option} has no effect here" for option in options.without_effect]
    return Script(text.lstrip(), options, notes, for_slurm)


def _apply(parser: argparse.ArgumentParser, line: str, options: argparse.Namespace, where: str) -> None:
    try:
        words = list(itertools.islice(_words(line), MAX_WORDS + 1))
        if len(words) > MAX_WORDS:
            raise NodemendError(f"it has more than {MAX_WORDS} words; split the line")
        _, unknown = parser.parse_known_args(words, options)
        if unknown:
            raise NodemendError(f"{unknown[0]!a} is not supported; change or remove the line")
    # The argparse of older Pythons raises IndexError for a flag with an empty value, such as `-s=`.
    except (NodemendError, ValueError, IndexError) as error:
        raise NodemendError(f"{where}: {error}") from None


def _words(line: str) -> Iterator[str]:
    """A directive's words. As in a shell, `#` starts a comment only where a word could start."""
    rest = io.StringIO(line)
    lexer = shlex.shlex(rest, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    while not line[rest.tell() :].lstrip().startswith("#") and (word := lexer.get_token()) is not None:
        yield word
