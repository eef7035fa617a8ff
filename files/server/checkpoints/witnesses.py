"""Finds out, through hosts other than the node that says so, whether Slurm runs a user's job on that node."""

import itertools
import secrets
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from ....plugins.module_utils.errors import Refused
from ...common.messages.slurm import Member, Sighting
from ..clock import Clock
from ..nodes.records import Node
from ..nodes.table import Nodes

ANSWER_WITHIN, BELIEVE_FOR = 60, 5
PAUSES = (0.02, 0.03, 0.05, 0.1, 0.2, 0.3, 0.3, 0.5, 0.5, 1, 1, 1)
"""Between looks for the answers, while the node's request waits."""
OPEN_PER_NODE = 16
"""Unanswered questions, so that one node can neither swamp the controller nor hold up the other nodes."""
PER_NOTICE = 100
NO_WITNESS = (
    "Slurm must confirm the job through a login host or the file server, and none other than this node has squeue;"
    " install Slurm's commands on one, and run site.yml"
)


@dataclass(frozen=True)
class Claim:
    """What a node says of one of Slurm's jobs."""

    node: str
    address: str | None
    """Where its request came from."""
    job: int
    user: str
    uid: int
    running: bool
    """The job must be running there now. Otherwise it is enough that it was there last."""
    batch_host: bool = True
    """Otherwise it may be any of the job's nodes."""


@dataclass
class Question:
    """What one witness is asked for one node."""

    job: int
    until: float
    token: str = field(default_factory=lambda: secrets.token_hex(8))
    answer: Sighting | None = None


def is_witness(host: Node) -> bool:
    return not host.duties.isdisjoint(("login", "storage"))


def is_host(claim: Claim, seen: Member, hosts: Collection[str]) -> bool:
    """Whether the node on which Slurm shows the job is the one that claims it, of these hosts. Pure.

    A node's word on its own name in Slurm counts for nothing.
    """
    named = seen.hosts or [host for host in hosts if host in seen.names or host.partition(".")[0] in seen.names]
    return named == [claim.node] if named else claim.address in seen.addresses


def name_in_slurm(claim: Claim, seen: Sighting, hosts: Collection[str]) -> str | None:
    """The NodeName of the job's node that makes the claim, if one does. Pure."""
    own = {claim.node, claim.node.partition(".")[0]}
    for member in [seen] if claim.batch_host else [seen, *seen.others]:
        likely = claim.node in member.hosts or own.intersection(member.names) or claim.address in member.addresses
        if likely and is_host(claim, member, hosts):
            return next(iter(member.names), claim.node)
    return None


def judge(claim: Claim, witness: str, seen: Sighting | None, hosts: Collection[str]) -> Refused | str:
    """The node's NodeName, or why one witness does not bear the claim out. With status 503 it may yet. Pure."""
    if seen is None:
        return Refused(503, f"{witness} has yet to ask Slurm about the job; its agent must be running, and up to date")
    if seen.trouble:
        return Refused(503, f"{witness} cannot ask Slurm about the job: {seen.trouble}")
    if (seen.user, seen.uid) != (claim.user, claim.uid) or not (name := name_in_slurm(claim, seen, hosts)):
        return Refused(
            403,
            f"Slurm, asked through {witness}, shows no job {claim.job} of {claim.user} on {claim.node};"
            " if Slurm knows that host by another name, set its slurm_node_name and run site.yml",
        )
    if claim.running and seen.state != "RUNNING":
        return Refused(503, f"Slurm's job {claim.job} is {seen.state}, expected RUNNING")
    return name


class Witnesses:
    """Login hosts and file servers ask the controller. They gain nothing by a lie: the one can vouch for any user
    already, and the other holds every checkpointed job. Nothing is stored, since nodes ask again.
    """

    def __init__(self, clock: Clock, nodes: Nodes) -> None:
        self._clock, self._nodes = clock, nodes
        self._asked: defaultdict[str, dict[str, dict[int, Question]]] = defaultdict(dict)
        """By witness, node and Slurm's job."""

    def hosts(self) -> list[Node]:
        """Those that may be asked."""
        return [host for host in self._nodes.hosts.values() if is_witness(host)]

    async def confirm(self, claim: Claim) -> Refused | str:
        """The node's NodeName, or why it cannot be believed. One witness is enough: another may know another Slurm."""
        witnesses = [host for host in self.hosts() if "login" in host.duties or host.name != claim.node]
        hosts = [host.name for host in self._nodes if host.under_slurm]
        # All the nodes of a wide job ask at once, just after its batch host has.
        for witness in () if claim.batch_host else witnesses:
            for seen in self._answers(witness, claim.job):
                if isinstance(name := judge(claim, witness.name, seen, hosts), str):
                    return name
        for pause in (*PAUSES, 0):
            answers = {witness: self._ask(witness, claim) for witness in witnesses}
            able = {witness: seen for witness, seen in answers.items() if seen is None or seen.has_slurm}
            verdicts = [judge(claim, each.name, seen, hosts) for each, seen in able.items()]
            doubts = [each for each in verdicts if isinstance(each, Refused)]
            if len(doubts) < len(able):
                return next(each for each in verdicts if isinstance(each, str))
            if all(seen or witness.state == "down" for witness, seen in able.items()):
                break
            await self._clock.system.sleep(pause)
        if not doubts:
            return Refused(403, NO_WITNESS)
        return Refused(max(doubt.status for doubt in doubts), "; ".join(map(str, doubts[:3])))

    def notice(self, witness: Node) -> dict[str, int]:
        """The jobs that the host should ask Slurm about, each under the token for its answer."""
        unanswered = (each for each in self._questions(witness) if not each.answer)
        return {each.token: each.job for each in itertools.islice(unanswered, PER_NOTICE)}

    def hear(self, witness: Node, answers: dict[str, Sighting]) -> None:
        """Take a host's answers to the questions that were put to it."""
        for question in self._questions(witness):
            if question.token in answers and not question.answer:
                question.answer, question.until = answers[question.token], self._clock.now() + BELIEVE_FOR
        self._nodes.wake(witness)

    def _ask(self, witness: Node, claim: Claim) -> Sighting | None:
        asked = self._asked[witness.name][claim.node] = self._fresh(witness, claim.node)
        if claim.job not in asked and sum(not each.answer for each in asked.values()) < OPEN_PER_NODE:
            asked[claim.job] = Question(claim.job, self._clock.now() + ANSWER_WITHIN)
            self._nodes.wake(witness)
        return asked[claim.job].answer if claim.job in asked else None

    def _answers(self, witness: Node, job: int) -> list[Sighting]:
        """What it has lately said of the job, for any node."""
        return [each.answer for each in self._questions(witness) if each.job == job and each.answer]

    def _fresh(self, witness: Node, node: str) -> dict[int, Question]:
        now = self._clock.now()
        return {job: each for job, each in self._asked[witness.name].get(node, {}).items() if now < each.until}

    def _questions(self, witness: Node) -> list[Question]:
        """All that still count. The others are dropped."""
        if witness.name not in self._asked:
            return []
        kept = {node: fresh for node in self._asked[witness.name] if (fresh := self._fresh(witness, node))}
        self._asked[witness.name] = kept
        return [question for asked in kept.values() for question in asked.values()]
