"""The releases of Debian that a host of the lab can run."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Platform:
    name: str
    suite: str

    def own(self, path: Path) -> Path:
        """Its counterpart of a path of the usual platform's."""
        return path if self == USUAL else path.with_name(f"{path.name}-{self.name}")


USUAL = Platform("debian13", "trixie")
OLDEST = Platform("debian11", "bullseye")
BOOKWORM = Platform("debian12", "bookworm")
TESTING = Platform("testing", "forky")
PLATFORMS = {platform.name: platform for platform in (OLDEST, BOOKWORM, USUAL, TESTING)}
MARK = "etc/lab-platform"


def of(root: Path) -> Platform:
    """The platform of a host's tree."""
    return PLATFORMS[(root / MARK).read_text()] if (root / MARK).exists() else USUAL
