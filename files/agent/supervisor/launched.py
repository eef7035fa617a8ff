"""A job with the launcher, on one node or several."""

from __future__ import annotations

import contextlib
import json
import os
import socket

from ....plugins.module_utils import processes
from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.records import build
from ...common.messages.agent import AttemptOrder, Contact
from ...common.slurm.kit_files import FAILURE
from ..launcher import kit
from ..launcher.programs import ports
from ..launcher.programs.allocation import Allocation, Host
from ..launcher.programs.start import Settings
from .calls import JobCalls
from .context import Context
from .environment import tasks_by_node
from .workload import Workload


class LaunchingWorkload(Workload):
    """A plain job, on the host's network. With several nodes, each runs the launcher's daemon as the user."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.listener: socket.socket | None = None
        self._kit: int | None = None
        # The job's /dev/shm is its own, and goes with it.
        hardened = os.statvfs(context.scratch).f_flag & os.ST_NOEXEC and context.config.private_ipc
        self._place = os.path.join("/dev/shm" if hardened else context.scratch, kit.KIT_NAME)
        self.whole_nodes = context.spec.exclusive and context.spec.cores_per_task == 1

    def prepare(self) -> Contact | None:
        """A disk with no room for the kit shows now, before the command has begun on another node."""
        self._kit = kit.own_directory(*os.path.split(self._place))
        kit.install(f"/proc/self/fd/{self._kit}", self._place)
        return self.listen()

    def listen(self) -> Contact | None:
        """Listen already, so that no node has to wait for another's daemon."""
        if len(self.context.assignment.nodes) == 1:
            return None
        family, address = _own_address(self.context.site.capacity.address)
        self.listener = ports.listen(family, address, ports.parse_ports(self.context.config.job_ports))
        return Contact(address, self.listener.getsockname()[1])

    def hosts(self, order: AttemptOrder) -> list[Host]:
        assignment = self.context.assignment
        contacts = build(list[Contact], order.contacts or [{}], strict=False)
        nodes = zip(assignment.nodes, contacts, tasks_by_node(assignment))
        return [Host(name, contact.address, contact.port, tasks) for name, contact, tasks in nodes]

    def command(self, place: str, script: str | None = None) -> list[str]:
        """The job's command, for a kit that it sees at `place`."""
        spec, command = self.context.spec, self.context.argv(script)
        if not (spec.for_slurm or spec.stdin):
            return command
        stdin = spec.stdin and self.context.path_of(spec.stdin)
        settings = Settings(stdin, spec.limits, spec.lower_limits, spec.login_environment, "PATH" in spec.environment)
        return [kit.PYTHON, "-ISB", f"{place}/start", json.dumps(settings), *command]

    def start(self, order: AttemptOrder) -> None:
        context, assignment = self.context, self.context.assignment
        place, directory = self._place, f"/proc/self/fd/{self._kit}"
        allocation = Allocation(self.hosts(order), assignment.rank, assignment.secret or os.urandom(32).hex())
        kit.describe_job(directory, allocation, assignment.uid)
        os.chmod(directory, 0o755)
        JobCalls(context, directory)
        environment = kit.with_launcher(context.environment(), place, whole_nodes=self.whole_nodes)
        environment["NODEMEND_SUPERVISOR"] = str(os.getpid())
        if self.listener:
            self._start_daemon(self.listener, place, environment)
        if assignment.rank == 0:
            self.launch(self.command(place), environment, context.spec.directory)

    def close(self) -> None:
        if self._kit is not None:
            os.close(self._kit)

    def owns(self, process: processes.Process) -> bool:
        """`mpirun` does not always wait for `remote`. A process with no command line is in mid-exit."""
        line = processes.content(process.pid, "cmdline")
        return not line or any(os.fsencode(f"/{kit.KIT_NAME}/{name}\0") in line for name in ("daemon", "remote"))

    def failed_on(self) -> str:
        """The job wrote the file, so it counts only for two numbers that fit."""
        context, nodes = self.context, self.context.assignment.nodes
        place = os.path.join(context.scratch, "tmp", kit.KIT_NAME) if context.spec.checkpoint else self._place
        if self.status and len(nodes) > 1:
            with contextlib.suppress(OSError, ValueError, IndexError):
                with open(os.open(f"{place}-{FAILURE}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                    status, rank = map(int, os.pread(file.fileno(), 32, 0).split())
                return nodes[rank] if status == self.status else ""
        return ""

    def _start_daemon(self, listener: socket.socket, place: str, environment: dict[str, str]) -> None:
        command = kit.daemon_command(place, listener.fileno(), [])

        def work() -> int:
            listener.set_inheritable(True)
            os.execve(command[0], command, environment)

        def exited(status: int, problem: str) -> None:
            if problem:
                self.context.finish("declined", reason=f"cannot start the launcher: {problem}")

        with listener:
            self.context.fork(work, exited, keep=[listener.fileno()])


def _own_address(name: str) -> tuple[socket.AddressFamily, str]:
    """The address at which other nodes reach this one. Debian maps a host's own name to 127.0.1.1, which is none."""
    try:
        found = [(family, str(place[0])) for family, _, _, _, place in socket.getaddrinfo(name, None)]
    except socket.gaierror as error:
        raise NodemendError(f"cannot look up this node's address, {name}: {error.strerror}") from None
    usable = [(family, ip) for family, ip in sorted(found) if ip == name or not (ip.startswith("127.") or ip == "::1")]
    if not usable:
        raise NodemendError(f"{name} is only a loopback address here; set the agent's `address`")
    return usable[0]
