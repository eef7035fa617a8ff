"""The one way in which results reach a user's directory."""

from __future__ import annotations

import contextlib
import os
from dataclasses import dataclass, field

from ....plugins.module_utils.text import printable, some
from .apply import Applier
from .joining import Joining
from .journal import Journal
from .look import Look
from .plan import plan
from .tree import Tree, unless_absent
from .versions import Results

ROUNDS = 12
"""A plan that someone overtakes is made again. What they changed is then a conflict, so few are ever needed."""


@dataclass
class Delivery:
    """What was done. The lists hold paths."""

    copied: int = 0
    beside: list[str] = field(default_factory=list)
    rescued: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    guessed: list[str] = field(default_factory=list)
    contested: list[str] = field(default_factory=list)
    """Those of the above that lie outside the job's directory, where it may have relied on a lock."""
    stranded: list[str] = field(default_factory=list)
    lingering: list[str] = field(default_factory=list)
    parted: list[str] = field(default_factory=list)

    def add(self, other: Delivery) -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)

    def notes(self) -> list[str]:
        """What the user has to be told."""
        sentences = (
            ("files that the job had not seen were kept, and its own are beside them", self.beside),
            ("files that were written just as the job's arrived are beside them", self.rescued),
            ("files that the job deleted were kept, since they have changed or cannot be deleted", self.kept),
            ("several tasks of the array wrote these files, so their lines were joined", self.guessed),
            ("the job's private writes stayed on its node or in its checkpoint; a part is in", self.stranded),
            ("these files had come back from after the job's checkpoint, and were not rolled back", self.lingering),
            ("the other hard links of these files keep what they held (--shared keeps them linked)", self.parted),
        )
        return [_sentence(text, paths) for text, paths in sentences if paths]

    def failure(self) -> str:
        """Why the job does not count as completed, whatever its exit status."""
        if self.contested:
            text = "another writer changed the same files outside its directory, so both versions are kept"
            return _sentence(f"{text} (--writable shares files and their locks)", self.contested)
        return _sentence("its private writes did not come back; a part is in", self.stranded) if self.stranded else ""


def _sentence(text: str, paths: list[str]) -> str:
    return f"{text}: {printable(some(list(dict.fromkeys(paths))))}"[:1000]


def deliver(
    results: Results,
    source: Tree,
    destination: Tree,
    journal: Journal,
    *,
    array: str | None = None,
    staged: bool = False,
) -> Delivery:
    """Make the destination what the job would have left there. It is on the disk when this returns."""
    joining = Joining(results, source, destination, journal, array)
    applier = Applier(results, source, destination, journal, joining, staged)
    joining.settle()
    results.untried = results.strict and not any(journal.entries("tried"))
    journal.add([("tried", results.job)] * results.untried)
    for rounds_left in reversed(range(ROUNDS)):
        look = Look(results, source, destination, journal, joining)
        if look.leftovers:
            applier.tidy(look.leftovers)
            look = Look(results, source, destination, journal, joining)
        for directory in look.locked:
            with unless_absent(), contextlib.suppress(PermissionError), destination.locked(directory):
                pass
        destination.restore()
        steps = plan(results, look.scene)
        results.untried = False
        applier.apply(steps)
        if not applier.overtaken:
            break
        if not rounds_left:
            raise applier.overtaken
    told = (steps.beside, applier.rescued, [*steps.kept, *applier.undeletable], steps.guessed)
    done = Delivery(applier.copied, *([os.path.join(destination.path, name) for name in each] for each in told))
    done.contested = [*done.beside, *done.rescued, *done.kept] if results.strict else []
    return done
