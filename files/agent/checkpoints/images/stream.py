"""Reads the images of release 0.1.0, each one stream of names and data under one checksum."""

from __future__ import annotations

import hashlib
import os
import struct
import zlib

from .....plugins.module_utils.messages.checkpoints import Image
from .index import bad_blocks, damaged, is_plain_name, opened

_CHUNK = 4 << 20
_NAME, _PLAIN, _DEFLATED = range(3)
_HEADER = struct.Struct("!BI")


def unpack(root: str, image: Image, directory: str) -> None:
    digest, target = hashlib.sha256(), None
    try:
        with opened(os.path.join(root, image.path), image) as file:
            read = bad_blocks(image)(file.read)
            while header := read(_HEADER.size):
                kind, length = _HEADER.unpack(header)
                data = read(min(length, _CHUNK))
                digest.update(header)
                digest.update(data)
                if kind == _NAME and is_plain_name(os.fsdecode(data)):
                    if target:
                        target.close()
                    target = open(os.path.join(directory, os.fsdecode(data)), "xb")  # noqa: SIM115
                elif target and kind in (_PLAIN, _DEFLATED):
                    target.write(data if kind == _PLAIN else zlib.decompressobj().decompress(data, _CHUNK))
                else:
                    raise damaged(image)
    except (struct.error, zlib.error, ValueError, FileExistsError):
        raise damaged(image) from None
    finally:
        if target:
            target.close()
    if digest.hexdigest() != image.sha256:
        raise damaged(image)
