"""Which engine serves a job, and which nodes can start or restore it. Pure."""

import os
from collections.abc import Mapping

from ....plugins.module_utils.errors import NodemendError, Refused
from ....plugins.module_utils.messages.checkpoints import UNTESTED, Abilities, CheckpointSpec, EngineName
from ....plugins.module_utils.messages.jobs import JobSpec
from ...common.outside_services import parse_services
from .ledger import Checkpoint

_PRIVATE = ("/", "/tmp", "/var", "/var/tmp", "/dev", "/dev/shm")


def objection(node: Abilities | None, engine: str, checkpoint: Checkpoint | None) -> str | None:
    """Why the node cannot start the job, or restore it from the checkpoint."""
    if node is None:
        return "it has no job storage"
    if problem := node.engines.get(engine, "it is not set up here"):
        return f"the engine {engine} does not work: {problem}"
    images = checkpoint.images if checkpoint else []
    if any(image.layers > node.layers or image.indexed > node.indexed for image in images):
        return "its agent is too old for this checkpoint"
    if checkpoint and engine != "app":
        if node.machine != checkpoint.machine:
            return f"it is {node.machine}, and the job ran on {checkpoint.machine}"
        if missing := sorted(set(checkpoint.cpu).difference(node.cpu)):
            return f"its processor lacks {', '.join(missing[:8])}, which the job may be using"
    return None


def settle(spec: JobSpec, nodes: Mapping[str, Abilities | None]) -> list[str]:
    """Choose the job's engine among the nodes that suit it otherwise. Refuses it, or returns what to tell its user."""
    wish = spec.checkpoint
    assert wish
    wish.engine = wish.engine or _default_engine(wish, nodes)
    # Slurm keeps the time of its own jobs, and one that reaches its limit is always continued.
    wish.continue_at_limit &= not spec.slurm_job
    wish.at_limit = (wish.at_limit or wish.continue_at_limit) and not spec.slurm_job
    _vet(spec, wish, wish.engine)
    able = [node for node in nodes.values() if node and node.engines.get(wish.engine) in ("", UNTESTED)]
    if len(able) < spec.nodes:
        reasons = (f"{name}: {objection(node, wish.engine, None)}" for name, node in nodes.items() if node not in able)
        needs = (
            f"the job needs {spec.nodes} of the nodes that can checkpoint with {wish.engine}, and there are {len(able)}"
        )
        raise Refused(400, "; ".join(filter(None, (needs, next(reasons, None)))))
    notes = []
    if wish.engine != "app" and spec.nodes > 1 and any(node.rdma for node in able):
        notes.append(
            f"{wish.engine} cannot save RDMA connections, so this job will use TCP in place of InfiniBand or RoCE; "
            "--engine app keeps them, if the program writes restart files"
        )
    if wish.continue_at_limit and wish.engine == "app" and not wish.signal:
        notes.append(
            "with no --checkpoint-signal each turn starts from the program's last restart files, "
            "so it must write some within every time limit"
        )
    if wish.writable:
        notes.append(
            "what the job writes under --writable is not rolled back, so it leaves a silent node only once fenced"
        )
    return notes


def _default_engine(wish: CheckpointSpec, nodes: Mapping[str, Abilities | None]) -> EngineName:
    if wish.restart or wish.signal:
        return "app"
    offered = {engine for node in nodes.values() if node for engine in node.engines}
    return "blcr" if "blcr" in offered and "criu" not in offered else "criu"


def _vet(spec: JobSpec, wish: CheckpointSpec, engine: EngineName) -> None:
    if engine != "app" and spec.gpus:
        raise Refused(
            400, f"{engine} cannot save what is on a GPU; use --engine app, if the program writes restart files"
        )
    if engine != "app" and (wish.restart or wish.signal):
        raise Refused(400, "--restart and --checkpoint-signal are for --engine app")
    if wish.at_limit and not spec.time_limit:
        option = "--continue-at-limit" if wish.continue_at_limit else "--checkpoint-at-limit"
        raise Refused(400, f"{option} needs a time limit; give one with --time")
    if wish.every and wish.auto_interval:
        raise Refused(400, "give `every` or `auto_interval`, not both")
    try:
        parse_services(wish.connect)
    except NodemendError as error:
        raise Refused(400, f"--connect: {error}") from None
    if "\0" in "".join((wish.input or "", wish.restart or "", *wish.writable, *wish.shared)):
        raise Refused(400, "a path or the restart command holds a NUL")
    own = [os.path.normpath(path) for path in (spec.directory, *wish.writable, *wish.shared)]
    for path in own:
        if not os.path.isabs(path):
            raise Refused(400, f"{path!r} is not an absolute path")
        if path in _PRIVATE:
            raise Refused(400, f"a checkpointed job cannot write to the node's {path}; use a directory of your own")
    for pattern in filter(None, (spec.output, spec.error)):
        path = os.path.normpath(os.path.join(spec.directory, pattern))
        if path.startswith(("/tmp/", "/var/tmp/", "/dev/shm/")) and not path.startswith(tuple(f"{d}/" for d in own)):
            raise Refused(400, f"{path} would go with the job, which has temporary directories of its own")
