"""Print a job's output: that of its latest attempt.

On a terminal, control characters are spelled out. Pipe it through cat to get them as they are.

examples:
  nodemend logs 17
  nodemend logs --follow 17
  nodemend logs --discard 17
"""

from __future__ import annotations

import argparse
import base64
import codecs
import os
import re
import stat
import sys
from typing import Callable

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.text import printable
from ....plugins.module_utils.units import format_size
from ...common.opening import open_warily
from .. import show
from ..server import WHILE_WAITING, connect, job_id


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", type=job_id, metavar="ID")
    parser.add_argument("-f", "--follow", action="store_true", help="go on until the job has ended")
    parser.add_argument("--attempt", type=int, metavar="N", help="an earlier attempt's")
    parser.add_argument(
        "--discard", action="store_true", help="delete it from the server, for a job or array that has ended"
    )


def run(args: argparse.Namespace) -> int:
    client, write = connect(), _writer()
    if args.discard:
        if args.follow or args.attempt:
            raise NodemendError("--discard deletes the output of all attempts, and takes no other option")
        print(f"freed {format_size(client.post(f'/v1/jobs/{args.job}/output/discard', timeout=600)['freed'])}")
        return 0
    attempt, offset, copied, wait = args.attempt, 0, 0, 0.0
    while True:
        page = client.get(
            f"/v1/jobs/{args.job}/output",
            attempt=attempt,
            offset=offset,
            pinned=bool(args.attempt),
            wait=wait,
            timeout=70,
        )
        if offset and page["attempt"] != attempt:
            show.note(f"the job has started again, as attempt {page['attempt']}")
        data = base64.b64decode(page["base64"])
        write(data)
        attempt, offset = page["attempt"], page["offset"] + len(data)
        if page["file"] and attempt:
            # A checkpointed job's file moves with its subvolume.
            path = client.get(f"/v1/jobs/{args.job}")["output"]
            copied = _copy(path, copied, write, must_exist=page["ended"] and not offset)
        if not data and (page["ended"] or not args.follow):
            if page["error_file"]:
                show.note(f"its errors go to {page['error_file']}")
            return 0
        if args.follow:
            client.patience, wait = WHILE_WAITING, 0.5 if page["file"] else 50


def _copy(path: str, offset: int, write: Callable[[bytes], None], must_exist: bool) -> int:
    """Print what is new in the job's own output file. A device or a pipe is left alone."""
    try:
        with open(open_warily(path, os.O_RDONLY), "rb") as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                return offset
            file.seek(offset)
            while data := file.read(1 << 20):
                write(data)
            return file.tell()
    except (FileNotFoundError, PermissionError) as error:
        if must_exist:
            raise NodemendError(f"the job's output is in {path}, which cannot be read here: {error.strerror}") from None
        return offset


def _writer() -> Callable[[bytes], None]:
    decoder, terminal = codecs.getincrementaldecoder("utf-8")("backslashreplace"), sys.stdout.isatty()

    def write(data: bytes) -> None:
        if terminal:
            data = re.sub(r"[^\n\t\r]+", lambda run: printable(run[0]), decoder.decode(data)).encode()
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()

    return write
