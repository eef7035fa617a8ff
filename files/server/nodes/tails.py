"""Has a host read the end of a file in which a job keeps its output. The server stores none of it."""

import secrets
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from ...common.messages.tails import Tail, TailRequest
from ..api import Call, route
from ..waiters import Waiters
from .records import Node
from .table import Nodes

PATIENCE = 2
AT_ONCE = 4
"""For one user."""


@dataclass
class Tails:
    nodes: Nodes
    _asked: defaultdict[Node, dict[str, TailRequest]] = field(default_factory=lambda: defaultdict(dict))
    _answers: dict[str, Tail] = field(default_factory=dict)
    _waiters: Waiters = field(default_factory=Waiters)
    _readers: Counter[str] = field(default_factory=Counter)

    async def read(self, writer: str, request: TailRequest) -> Tail:
        """From the node that wrote the file or, while that is away, from a login host."""
        hosts, token = self.nodes.hosts, secrets.token_hex(16)
        node = hosts.get(writer)
        if not (node and _listens(node)):
            node = next((each for each in hosts.values() if "login" in each.duties and _listens(each)), None)
        if not node:
            return Tail(token, trouble="no host that could read it is reporting")
        if self._readers[request.user] >= AT_ONCE:
            return Tail(token, trouble="too many of your pages are reading files")
        self._asked[node][token] = request
        self._readers[request.user] += 1
        self.nodes.wake(node)
        try:
            await self._waiters.wait(token, PATIENCE)
        finally:
            del self._asked[node][token]
            self._readers[request.user] -= 1
            answer = self._answers.pop(token, None)
        return answer or Tail(token, trouble=f"{node.name} did not answer in time")

    def notice(self, node: Node) -> dict[str, TailRequest]:
        return dict(self._asked.get(node, ()))

    @route("POST", "/v1/agent/tail", "compute", "login")
    async def answer(self, call: Call, body: Tail) -> None:
        """Give the end of a file that the server has asked the calling host for."""
        if body.token in self._asked.get(self.nodes.calling(call.caller), ()):
            self._answers[body.token] = body
            self._waiters.wake(body.token)


def _listens(node: Node) -> bool:
    return node.session.polling and node.state != "down"
