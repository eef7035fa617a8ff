"""On the file server: has the kernel hold each user to their quota in the job storage.

101/UID   all the user's subvolumes; its limit is the quota
100/UID   their checkpoints' images, within 101/UID
102/0     everyone's images

The limits on images follow the room that is left, so that a checkpoint fails before any running job's write does.
"""

from __future__ import annotations

import errno
import glob
import os
import pwd
import threading
import time
from collections.abc import Mapping

from ....plugins.module_utils import btrfs, qgroups
from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.messages.checkpoints import SNAPSHOT
from ....plugins.module_utils.messages.space import Space, parse_quota
from ...common import job_files

_IMAGES, _USERS, _ALL_IMAGES = 100, 101, qgroups.number(102, 0)
_STEP = 1 << 20
_SETTLING = 5
"""For this many looks after a removal the storage is synced, which makes the kernel give the space back."""
_UNCOUNTED = 60
"""What was written in so many seconds may be missing from the kernel's figures, until a sync."""


class Quotas:
    """`quota` is everyone's but for those in `by_user`, whose keys are names or user ids.

    Without `subvolumes` the kernel counts nothing, and a quota limits only each checkpoint and each job's results.
    """

    def __init__(self, root: str, quota: object, by_user: Mapping[str, object], *, subvolumes: bool = True) -> None:
        self._root, self._quota, self._by_user, self.subvolumes = root, quota, by_user, subvolumes
        self._lock = threading.RLock()
        self._groups: qgroups.Groups | None = None
        """None while the kernel keeps no quotas for us."""
        self._settling = 0
        self._copies: list[tuple[float, int, int]] = []
        self.space: Space | None = None
        """As of the last look."""

    def look(self, *, sync: bool = False) -> Space:
        """Measure, and bring the kernel's limits into line. A storage that cannot have quotas goes on without."""
        if self.subvolumes and (sync or self._settling):
            self._settling = max(self._settling - (not sync), 0)
            btrfs.sync(self._root)
        with self._lock:
            whole = os.statvfs(self._root)
            size, free = whole.f_blocks * whole.f_frsize, whole.f_bavail * whole.f_frsize
            space = Space(size, free - free % _STEP, parse_quota(self._quota, size))
            for name, quota in self._by_user.items():
                try:
                    space.quotas[name if name.isdigit() else str(pwd.getpwnam(name).pw_uid)] = parse_quota(quota, size)
                except KeyError:
                    space.problem = f"a quota is set for {name}, and there is no such user; write their user id"
            try:
                if self.subvolumes:
                    self._enforce(space)
            except (NodemendError, OSError) as error:
                space.problem = f"quotas may not hold: {error}"
            self.space = space
            return space

    def look_before_copy(self, uid: int, size: int) -> None:
        """Measure well enough to tell whether it fits. A sync waits for everyone's writes, so only doubt gets one."""
        with self._lock:
            now, space = time.monotonic(), self.look()
            self._copies = [*(each for each in self._copies if each[0] > now - _UNCOUNTED), (now, uid, size)]
            own, total = sum(each[2] for each in self._copies if each[1] == uid), sum(each[2] for each in self._copies)
        if 2 * own > space.room(uid) or 2 * total > space.spare:
            self.look(sync=True)

    def for_files(self, uid: int) -> list[int]:
        """The groups that a new subvolume or snapshot of the user's must join."""
        with self._lock:
            if not self.space:
                self.look()
            if not self._groups:
                return []
            if qgroups.number(_IMAGES, uid) not in self._groups.parents:
                self._add_user(uid)
                self.look()
            return [qgroups.number(_USERS, uid)]

    def for_images(self, uid: int, expected: int) -> list[int]:
        """The same for a checkpoint's images. Refuses one that is hardly worth freezing the job for."""
        known, space = self.for_files(uid), self.look()
        if min(space.room(uid), space.spare) <= expected // 2:
            space = self.look(sync=True)
        if min(space.room(uid), space.spare) <= expected // 2:
            raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))
        return [qgroups.number(_IMAGES, uid), _ALL_IMAGES] if known else []

    def include(self, path: str, groups: list[int]) -> None:
        """Have a subvolume join those of the groups that it is not in."""
        with self._lock:
            for group in groups:
                qgroups.assign(self._root, btrfs.describe(path).number, group)

    def release(self, path: str) -> None:
        """Call it before a removal. A checkpoint leaves its groups, for in a full one its snapshot cannot go."""
        with self._lock:
            self._settling = _SETTLING
            if (
                btrfs.is_subvolume(path)
                and os.path.basename(path).startswith("checkpoint")
                and (groups := qgroups.read(self._root))
            ):
                member = btrfs.describe(path).number
                for group in groups.parents.get(member, ()):
                    qgroups.unassign(self._root, member, group)

    def _enforce(self, space: Space) -> None:
        root, groups = self._root, qgroups.read(self._root)
        if not (space.quota or any(space.quotas.values())):
            self._groups = None
            for group in groups.limits if groups else ():
                if qgroups.number(_IMAGES, 0) <= group <= _ALL_IMAGES:
                    qgroups.limit(root, group, None)
            return
        if not (groups and self._groups):
            self._groups = None
            groups = self._adopt()
        self._groups = groups
        wanted = {_ALL_IMAGES: groups.used.get(_ALL_IMAGES, 0) + space.spare}
        for uid in groups.at_level(_USERS):
            user, images = qgroups.number(_USERS, uid), qgroups.number(_IMAGES, uid)
            space.used[str(uid)] = groups.used[user]
            wanted[user] = space.quota_of(uid)
            if images in groups.used:
                wanted[images] = groups.used[images] + space.room(uid)
        for group, exact in wanted.items():
            if (size := max(exact - exact % _STEP, 1)) != groups.limits.get(group):
                qgroups.limit(root, group, size)
        qgroups.remove_stale(root, groups)
        if groups.needs_rescan:
            qgroups.rescan(root)

    def _add_user(self, uid: int) -> None:
        user, images = qgroups.number(_USERS, uid), qgroups.number(_IMAGES, uid)
        qgroups.create(self._root, user)
        qgroups.create(self._root, images)
        qgroups.assign(self._root, images, user)

    def _adopt(self) -> qgroups.Groups:
        """Turn quotas on, and give each user the subvolumes that were made without them."""
        root = self._root
        qgroups.enable(root)
        qgroups.create(root, _ALL_IMAGES)
        known = (qgroups.read(root) or qgroups.Groups()).parents
        for pattern in ("attempt-*", f"checkpoint-*/{SNAPSHOT}"):
            for work in glob.glob(f"{glob.escape(root)}/*/{pattern}/{job_files.WORK}"):
                member, uid = btrfs.describe(os.path.dirname(work)).number, os.lstat(work).st_uid
                if member not in known:
                    self._add_user(uid)
                    qgroups.assign(root, member, qgroups.number(_USERS, uid))
        btrfs.sync(root)
        return qgroups.read(root) or qgroups.Groups()
