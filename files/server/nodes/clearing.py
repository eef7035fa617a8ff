"""Passes on to a node that a held fault's cause is gone. The word is kept until the node has acted on it."""

import secrets

from ..store.store import Store
from .records import Node
from .table import Nodes


class Clearing:
    """Each order has a token, which the node's status echoes, so that an old order never clears a new fault."""

    def __init__(self, store: Store, nodes: Nodes) -> None:
        self._nodes, self.orders = nodes, store.saved("clearing", dict[str, str])

    def clear(self, node: Node, fault: str) -> None:
        """Lift the hold. The fault goes when its check passes."""
        self.orders[node.name] = {**self.orders.get(node.name, {}), fault: secrets.token_hex(8)}
        self._nodes.wake(node)

    def follow(self, node: Node) -> None:
        orders = self.orders.get(node.name, {})
        left = {fault: token for fault, token in orders.items() if node.compute and token not in node.extras.cleared}
        if left != orders:
            self.orders.update({node.name: left}) if left else self.orders.pop(node.name)
            self._nodes.wake(node)
