"""Joining a dump and its pre-dump, on made-up images. The virtual machine's tests do it on CRIU's."""

import mmap
import struct
import tempfile
from itertools import groupby
from pathlib import Path

import pytest
from ansible_collections.nodemend.hpc.files.agent.checkpoints.engines import criu_pages
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from hypothesis import given
from hypothesis import strategies as st

from tests.properties import seeded

PAGE, BASE, IN_PARENT, PRESENT = mmap.PAGESIZE, 0x7F0000000000, 1, 4


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def save(directory, pages_id, pages, longest, count_field):
    """`pages` has, by its number, the byte that fills a page, or None for one that the pre-dump has."""
    messages = [{1: pages_id}]
    for (_, left, _), row in groupby(
        enumerate(sorted(pages)), lambda each: (each[1] - each[0], pages[each[1]] is None, each[1] // longest)
    ):
        numbers = [number for _, number in row]
        messages.append(
            {1: BASE + numbers[0] * PAGE, 2: 0, 4: IN_PARENT if left else PRESENT, count_field: len(numbers)}
        )
    encoded = [b"".join(varint(key << 3) + varint(value) for key, value in each.items()) for each in messages]
    (directory / "pagemap-9.img").write_bytes(b"8 magics" + b"".join(struct.pack("=I", len(e)) + e for e in encoded))
    content = (bytes([pages[number]]) * PAGE for number in sorted(pages) if pages[number] is not None)
    (directory / f"pages-{pages_id}.img").write_bytes(b"".join(content))


def joined(early, late, longest=8, count_field=5):
    with tempfile.TemporaryDirectory() as name:
        images = Path(name)
        (images / "early").mkdir()
        (images / "parent").symlink_to("early")
        save(images / "early", 1, early, longest, count_field)
        save(images, 2, late, 100, count_field)
        criu_pages.make_whole(name, lambda _: None)
        assert {path.name for path in images.iterdir()} == {"pagemap-9.img", "pages-2.img"}
        runs, content = criu_pages.runs(name)["pages-2.img"], (images / "pages-2.img").read_bytes()
    return [(at - BASE) // PAGE for address, length in runs for at in range(address, address + length, PAGE)], content


PAGES = st.dictionaries(st.integers(0, 40), st.integers(1, 255))


@seeded(200)
@given(PAGES, PAGES, st.sets(st.integers(0, 40)), st.sampled_from([1, 3, 100]), st.sampled_from([2, 5]))
def test_each_page_is_the_latest_and_those_that_went_are_gone(monkeypatch, early, changed, gone, longest, count_field):
    monkeypatch.setattr(criu_pages, "_FREED_AT_ONCE", PAGE)
    late = {**dict.fromkeys(early.keys() - gone), **changed}
    memory = {number: changed.get(number) or early[number] for number in sorted(late)}
    expected = list(memory), b"".join(bytes([byte]) * PAGE for byte in memory.values())
    assert joined(early, late, longest, count_field) == expected


@pytest.mark.parametrize("missing", [0, 2, 4])
def test_a_page_that_neither_has_fails_the_checkpoint(missing):
    with pytest.raises(NodemendError, match="lacks the page"):
        joined({1: 1, 3: 3}, dict.fromkeys([1, 3, missing]))
