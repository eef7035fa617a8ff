"""How full the job storage is, and how much of it is left to each user."""

from __future__ import annotations

import contextlib
import re
from dataclasses import dataclass, field

from ..errors import NodemendError
from ..units import parse_size

FILLED = 0.9
"""Copies and checkpoints fill this much of a quota. The rest is for what running jobs write."""
KEPT_FREE = 0.05
"""The same, of the whole storage."""
_LEAST = 1 << 20


def parse_quota(value: object, size: int) -> int:
    """The bytes in `500G`, or in `30%` of a storage of that size. `none` is 0."""
    text = str(value).strip().lower()
    if text == "none":
        return 0
    with contextlib.suppress(NodemendError):
        share = re.fullmatch(r"(\d{1,3}(?:\.\d{1,6})?) ?%", text, re.ASCII)
        if share and 0 < float(share[1]) <= 100:
            return max(int(size * float(share[1]) / 100), _LEAST)
        if parse_size(text) >= _LEAST:
            return parse_size(text)
    raise NodemendError(f"{value!r} is not a quota; write it like 500G or 30%, or none")


@dataclass
class Space:
    """In bytes. The keys are user ids."""

    size: int
    free: int
    quota: int = 0
    """Of each user who is not in `quotas`. 0 is none."""
    quotas: dict[str, int] = field(default_factory=dict)
    used: dict[str, int] = field(default_factory=dict)
    problem: str = ""
    """Why the quotas are not as the operator has set them."""

    @property
    def spare(self) -> int:
        """What all users' copies and checkpoints may yet take."""
        return self.free - int(self.size * KEPT_FREE)

    def quota_of(self, uid: int) -> int:
        """Without a quota, the storage's size."""
        return min(self.quotas.get(str(uid), self.quota) or self.size, self.size)

    def used_by(self, uid: int) -> int:
        return self.used.get(str(uid), 0)

    def largest(self, uid: int) -> int:
        """The largest copy that the user could ever have."""
        return int(self.quota_of(uid) * FILLED)

    def room(self, uid: int) -> int:
        """What the user's quota leaves for copies and checkpoints."""
        return self.largest(uid) - self.used_by(uid)
