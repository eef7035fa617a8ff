"""Taking, pruning and restoring snapshots: each function looks and returns a plan, and `apply` carries it out."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass, field

from . import btrfs
from .errors import NodemendError

_ASIDE = ".before-restore-"


@dataclass
class Plan:
    """Make `copy` from `original`, in place of what goes to `aside`; then delete."""

    original: str = ""
    copy: str = ""
    read_only: bool = True
    aside: str = ""
    delete: list[str] = field(default_factory=list)


def plan_take(source: str, path: str, *, keep: int | None, older_than: float | None, skip_nested: bool) -> Plan:
    """Have a snapshot at `path`. Retention counts it, and never deletes it."""
    if keep is not None and keep < 1:
        raise NodemendError(f"keep is {keep}; it counts the snapshot at {path}, so it must be at least 1")
    original = btrfs.describe(source)
    btrfs.require_btrfs(os.path.dirname(path))
    plan = Plan()
    if not os.path.lexists(path):
        if not skip_nested:
            btrfs.require_whole(source)
        plan.original, plan.copy = source, path
    elif not btrfs.is_subvolume(path) or not _of_family(original, [btrfs.describe(path)]):
        raise NodemendError(f"{path} exists, and is not a read-only snapshot of {source}")
    if keep is not None or older_than is not None:
        family = _of_family(original, btrfs.subvolumes(os.path.dirname(path)))
        newest_first = [each for each in reversed(family) if each.path != path]
        cutoff = time.time() - (older_than or 0)
        surplus = newest_first[(keep or 1) - 1 :]
        plan.delete = [each.path for each in surplus if older_than is None or each.created <= cutoff]
    return plan


def plan_remove(path: str) -> Plan:
    if not os.path.lexists(path):
        return Plan()
    _read_only_snapshot(path)
    return Plan(delete=[path])


def plan_restore(source: str, path: str) -> Plan:
    """Make `source` a writable copy of the snapshot. What it held is set aside, not deleted."""
    wanted = _read_only_snapshot(path)
    plan = Plan(path, source, read_only=False)
    if not os.path.lexists(source):
        btrfs.require_btrfs(os.path.dirname(source))
        return plan
    btrfs.sync(source)
    present = btrfs.describe(source)
    if present.origin == wanted.uuid and present.last_change == wanted.last_change:
        return Plan()
    if present.read_only:
        raise NodemendError(f"{source} is itself read-only; source names the subvolume to restore, path the snapshot")
    if os.path.commonpath([source, path]) == source:
        raise NodemendError(f"{path} lies inside {source} and would be set aside with it; restore to another path")
    btrfs.require_btrfs(os.path.dirname(source))
    plan.aside = f"{source}{_ASIDE}{present.number}"
    return plan


def apply(plan: Plan) -> None:
    if plan.aside:
        # The copy comes first, so that a full file system leaves everything where it was.
        draft = f"{plan.aside}.new"
        btrfs.snapshot(plan.original, draft, read_only=False)
        try:
            os.rename(plan.copy, plan.aside)
        except OSError as error:
            btrfs.delete(draft)
            raise NodemendError(f"cannot move {plan.copy} to {plan.aside}: {error.strerror}") from error
        os.rename(draft, plan.copy)
    elif plan.copy:
        btrfs.snapshot(plan.original, plan.copy, read_only=plan.read_only, skip_nested=True)
    for path in plan.delete:
        btrfs.delete(path)


def _read_only_snapshot(path: str) -> btrfs.Subvolume:
    found = btrfs.describe(path)
    if not found.read_only:
        raise NodemendError(f"{path} is a writable subvolume, not a read-only snapshot")
    return found


def _of_family(source: btrfs.Subvolume, candidates: list[btrfs.Subvolume]) -> list[btrfs.Subvolume]:
    """The read-only snapshots of `source` among them, with those of what a restore has set aside."""
    parent, name = os.path.split(source.path)
    earlier = btrfs.subvolumes(parent, prefix=name + _ASIDE)
    lineage = {each.uuid for each in (source, *earlier)}
    return [each for each in candidates if each.read_only and each.origin in lineage]
