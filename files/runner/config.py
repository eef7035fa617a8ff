"""The runner's config file, and what it allows."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from ...plugins.module_utils.client import server_urls
from ...plugins.module_utils.errors import NodemendError
from ...plugins.module_utils.messages import NAME
from ...plugins.module_utils.records import build, suggest
from ...plugins.module_utils.yaml_file import read_yaml
from ..common.ladders import STOCK_PLAYBOOKS, Policy, Rung
from ..common.messages.repairs import RepairOrder

STOCK_DIR = Path(__file__).parents[2] / "playbooks"


@dataclass
class Config:
    """The runner's settings. `inventory` holds one NODE.yml for each node, so a playbook can reach no other."""

    server: str
    ca: str
    credential: str
    state_dir: str
    inventory: str
    playbooks_dir: str | None = None
    policy: Policy = field(default_factory=Policy)

    def __post_init__(self) -> None:
        server_urls(self.server)
        for ladder in self.policy.ladders.values():
            for step in ladder:
                self.playbook(step.playbook)

    def playbook(self, name: str) -> Path:
        """The file of a stock playbook or of the site's own."""
        files = Path(self.playbooks_dir).glob("*.y*ml") if self.playbooks_dir else []
        own = {file.stem: file.absolute() for file in files}
        if name in own and name in STOCK_PLAYBOOKS:
            raise NodemendError(f"{own[name].name} has the name of a stock playbook; rename it")
        if name in STOCK_PLAYBOOKS:
            return STOCK_DIR / f"{name}.yml"
        if name not in own:
            raise NodemendError(
                f"the policy names no known playbook {name!r}; {suggest(name, [*own, *STOCK_PLAYBOOKS])}"
            )
        return own[name]

    def admit(self, order: RepairOrder) -> tuple[Rung, Path]:
        """The order's entry in our own policy, and its node's inventory. The server's word is not enough."""
        ladder = self.policy.ladder_for(order.fault.name, order.fault.kind)
        asked = (order.ladder, order.index, order.playbook)
        rung = next((rung for rung in ladder if (rung.ladder, rung.index, rung.playbook) == asked), None)
        if rung is None or self.policy.observe:
            raise NodemendError(f"the runner's policy does not allow {order.playbook} here; run site.yml again")
        inventory = Path(self.inventory, f"{order.node}.yml").absolute()
        if not re.fullmatch(NAME, order.node) or not inventory.is_file():
            raise NodemendError(f"the runner has no way into {order.node}; run site.yml with it in the inventory")
        return rung, inventory


def read_config(path: str) -> Config:
    """Read and validate the whole file."""
    data = read_yaml(path)
    try:
        return build(Config, data)
    except NodemendError as error:
        raise NodemendError(f"{path}: {error}") from None
