"""One node's part of a checkpointed job, from its start or restore to its end."""

from __future__ import annotations

import contextlib
import itertools
import mmap
import os
import shutil
import socket
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from ....plugins.module_utils import btrfs, durable, state_file
from ....plugins.module_utils.checks.host import Host as Machine
from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.messages.checkpoints import DEFAULT_PORT, CheckpointSpec, Image
from ....plugins.module_utils.recovery.kill import end_processes
from ....plugins.module_utils.recovery.remove import remove_tree
from ....plugins.module_utils.text import printable, some
from ....plugins.module_utils.units import format_size
from ...common.delivery.names import in_cache
from ...common.slurm import signals
from ...common.slurm.hostlist import fold
from ..launcher import kit
from ..launcher.programs.allocation import Allocation, Host
from ..launcher.programs.system import open_output
from . import images, network, temporary_databases
from .enclosure import Enclosure
from .engines import engine_named
from .host_pids import HostPidEnclosure
from .layers import Layers, Privacy
from .refusals import Refusals
from .task import Setback, as_error
from .view import KIT, OUTPUT_PATH, VAULT, View

SCRIPT_PATH = f"{KIT}/{kit.SCRIPT}"
_HEADROOM = 256 << 20
_REFUSED = "refused.json"


@dataclass
class Plan:
    """Everything that is known before the job starts on this node."""

    spec: CheckpointSpec
    view: View
    cgroup: str | None
    storage: str
    """Where the job storage is mounted."""
    spool: str
    """A directory on a local disk that only root can reach, for images that do not fit in memory."""
    command: list[str]
    environment: dict[str, str]
    hosts: list[Host] = field(default_factory=lambda: [Host("localhost", "127.0.0.1", 0, 1)])
    """The attempt's real nodes."""
    rank: int = 0
    listener: socket.socket | None = None
    """The launcher's socket on the host's network, if there are several nodes."""
    secret: str = ""
    """The attempt's."""
    key: str = ""
    """The launcher's, the same for all attempts."""
    port: int = DEFAULT_PORT
    licence_servers: list[str] = field(default_factory=list)
    script: str | None = None
    """Text for the job to find at `SCRIPT_PATH`."""
    output: str | None = None
    error: str | None = None
    append: bool = False
    make_directories: bool = False
    whole_nodes: bool = False
    prefix: list[str] = field(default_factory=list)
    """A program that turns into the command which follows it."""
    become_user: Callable[[], None] | None = None
    """Gives a new process the user's identity and limits. By default only the identity."""
    privacy: Privacy = field(default_factory=lambda: Privacy(64 << 20))


class EnclosedJob:
    """Make it and `close` it in a root process with one thread. Every other method blocks, and may run in a `Task`.

    To start or restore: `set_up`, `connect`, `run`. To checkpoint: `prepare`, `copy_ahead` if that advises it,
    `freeze`, `dump` and a snapshot of the volume, `thaw`, `store`, `discard`.
    All nodes finish one step before any begins the next.
    """

    def __init__(self, plan: Plan, image: Image | None = None) -> None:
        """With an image, the volume must be a fresh copy of the snapshot that belongs to it."""
        self.plan, self._image = plan, image
        kind = engine_named(plan.spec.engine or "criu")
        table = network.host_table(len(plan.hosts)) if kind.private_network else None
        self.enclosure = (Enclosure if kind.own_pids else HostPidEnclosure)(
            plan.view, plan.cgroup, confined=kind.confined, hosts=table, hostname=network.host_name(plan.rank)
        )
        self._hosts, self._network = plan.hosts, None
        if table:
            peers = [host.address for host in plan.hosts]
            attempt = os.path.basename(plan.view.scratch)
            services = plan.spec.connect + plan.licence_servers
            self._network = network.Network(self.enclosure, peers, plan.rank, plan.secret, plan.port, attempt, services)
            self._hosts = [
                Host(name, address, network.LAUNCHER_PORT, host.tasks)
                for (name, address), host in zip(table.items(), plan.hosts)
            ]
        self.layers = Layers(self.enclosure, plan.privacy) if kind.confined else None
        self._refusals: Refusals | None = None
        self.engine = kind(self.enclosure, self._network, plan.spec, plan.rank, self.layers)
        self._revived = bool(image and kind.restores_processes)

    @property
    def refused(self) -> list[str]:
        """What the job has tried to reach outside, and may not. This does not block."""
        return self._network.relay.refused if self._network else []

    def set_up(self) -> bool:
        """Returns whether the job may meet a directory that is read-only only to it."""
        plan = self.plan
        self.enclosure.wait_until_built()
        self.engine.prepare_node()
        allocation = Allocation(self._hosts, plan.rank, plan.key)
        kit.install(self.enclosure.path(KIT), KIT)
        kit.describe_job(self.enclosure.path(KIT), allocation, plan.view.account.uid, plan.script)
        if self._network:
            self._network.build()
        if not self._image:
            return self._add_layers(None)
        place = self._place(self._image.size, os.path.dirname(self._image.path))
        try:
            images.unpack(plan.storage, self._image, place)
            hemmed_in = self._add_layers(place)
            state_file.save(self._earlier_refusals, state_file.load(list, os.path.join(place, _REFUSED)) or [])
            for name in os.listdir(place):
                os.chown(os.path.join(place, name), plan.view.account.uid, -1)
            self.engine.restore(place)
        finally:
            self.discard(place)
        return hemmed_in

    def watch_refusals(self) -> None:
        """Where the kernel allows it. Call it in the process that made the job; it does not block."""
        with contextlib.suppress(OSError):
            self._refusals = Refusals(self.plan.cgroup) if self.plan.cgroup else None

    def connect(self) -> None:
        if self._image:
            self.engine.connect()
        if self.plan.rank and not self._revived:
            self._launch([])

    def run(self) -> None:
        """The job's end shows on `enclosure.ended`."""
        if self._revived:
            self.engine.resume()
        elif not self.plan.rank:
            command = (self.engine.restart_command if self._image else self.engine.start_command)(self.plan.command)
            self._launch([*self.plan.prefix, *command])

    def prepare(self, directory: str) -> tuple[str, int, bool]:
        """Returns the place to dump to, a guess at the size, and whether to `copy_ahead`.

        The last resort is `directory` in the job storage, where a copy ahead would count against the user's quota.
        """
        self.engine.announce()
        # Leaves little for the flush within the pause.
        self.flush()
        size = self.engine.image_size()
        if self.layers:
            self.layers.flush()
            size += self.layers.size()
        place = self._place(size, directory)
        # The place lies two directories deep.
        parent = os.path.dirname(os.path.dirname(place))
        roomy = parent in self._local_places() and self._holds(parent, 2 * size)
        return place, size, roomy and self.engine.would_copy_ahead(size)

    def copy_ahead(self, place: str) -> float:
        """Returns for how long the job stood still."""
        return self.engine.copy_ahead(place)

    def freeze(self) -> None:
        self.engine.freeze()
        self.flush()

    def dump(self, place: str) -> int:
        """Returns the size of the images."""
        if self.layers:
            if self.engine.restores_processes:
                temporary_databases.refuse(self.enclosure)
            self.layers.save(place)
            state_file.save(os.path.join(place, _REFUSED), self._refused_writes())
        self.engine.dump(place)
        return images.size_of(place)

    def thaw(self) -> None:
        self.engine.thaw()

    def store(
        self,
        place: str,
        directory: str,
        on_progress: Callable[[int], object] = lambda _: None,
        base: Image | None = None,
    ) -> Image:
        """`on_progress` hears how many bytes have been read, also in a forked process. `base` is for `images.pack`."""
        sealed = memoryview(mmap.mmap(-1, 8)).cast("Q")

        def sealing(size: int) -> None:
            sealed[0] = size
            on_progress(size)

        self.engine.seal(place, sealing)
        path = os.path.join(directory, f"{self.plan.rank}.image")
        runs = {**self.engine.runs(place), **(self.layers.runs(place) if self.layers else {})}
        image = images.pack(place, self.plan.storage, path, lambda size: on_progress(sealed[0] + size), base, runs)
        return replace(image, layers=bool(self.layers))

    def discard(self, place: str) -> None:
        remove_tree(os.path.dirname(place))

    def wind_up(self, grace: float) -> None:
        """End what is left of the job."""
        end_processes(lambda: itertools.filterfalse(signals.starts_tasks, self.enclosure.members()), grace)
        if survivors := end_processes(self.enclosure.members, 0).survivors:
            raise NodemendError(f"{survivors[0].name} cannot be killed")
        if self._network and grace:
            self._network.relay.drain()

    def complaint(self) -> str:
        """Why what the job leaves may not be what a plain run would. Call it after `wind_up`."""
        if not self.layers:
            return ""
        self.layers.flush()
        refused = [path for path in self._refused_writes() if not in_cache(path, self.plan.privacy.caches)]
        advice = "name its directory with --shared, or with --writable to write through"
        return self.layers.excess() or (
            f"it could not write to {printable(some(refused))}; {advice}" if refused else ""
        )

    def flush(self) -> None:
        """A snapshot sees what is cached on the file server itself, but not what a client of it holds back."""
        if not btrfs.is_btrfs(self.plan.view.volume):
            durable.sync_file_system(self.plan.view.volume)

    def close(self) -> None:
        """Kills the job."""
        if self._network:
            with contextlib.suppress(NodemendError, OSError):
                self._network.remove()
        self.enclosure.close()
        if self.layers:
            self.layers.close()
        if self._refusals:
            self._refusals.close()

    def _add_layers(self, images: str | None) -> bool:
        return bool(self.layers and not (self.layers.build(images) and self.plan.privacy.everywhere))

    @property
    def _earlier_refusals(self) -> str:
        return self.enclosure.path(f"{VAULT}/{_REFUSED}")

    def _refused_writes(self) -> list[str]:
        with self.plan.view.account.acting():
            paths = self._refusals.paths(self.plan.view.directory) if self._refusals else []
        return sorted({*paths, *(state_file.load(list, self._earlier_refusals) or ())})

    def _place(self, size: int, shared: str) -> str:
        """A new directory for images: in memory, on a local disk or in the job storage, whichever first has room."""
        shared = os.path.join(self.plan.storage, shared)
        for parent in (*self._local_places(), shared):
            if self._holds(parent, size):
                outer = os.path.join(parent, f"images-{os.urandom(6).hex()}")
                os.mkdir(outer, 0o700)
                place = os.path.join(outer, "images")
                os.mkdir(place, 0o700)
                os.chown(place, self.plan.view.account.uid, -1)
                return place
        raise NodemendError(f"there is no room for {format_size(size)} of images in memory, on disk or in {shared}")

    def _local_places(self) -> tuple[str, str]:
        return self.enclosure.path(VAULT), self.plan.spool

    def _holds(self, parent: str, size: int) -> bool:
        if parent == self.enclosure.path(VAULT):
            # Half of the free memory stays with the job, which on a restore has yet to take it.
            room = Machine().memory("MemAvailable")[0] // 2
        else:
            room = shutil.disk_usage(parent).free
        return room >= size + size // 8 + _HEADROOM

    def _environment(self) -> dict[str, str]:
        plan = self.plan
        environment = kit.with_launcher(plan.environment, KIT, whole_nodes=plan.whole_nodes)
        environment.update(self.engine.environment(), TMPDIR="/tmp", NODEMEND_SCRATCH="/tmp")
        if self._image:
            environment["NODEMEND_RESTARTED"] = "1"
        if self._network:
            own, names = self._hosts[plan.rank].name, [host.name for host in self._hosts]
            renamed = dict.fromkeys(("HOSTNAME", "NODEMEND_NODE", "SLURMD_NODENAME", "SLURM_TOPOLOGY_ADDR"), own)
            renamed.update(NODEMEND_NODES=",".join(names), SLURM_JOB_NODELIST=fold(names), SLURM_NODELIST=fold(names))
            environment.update({name: value for name, value in renamed.items() if name in environment})
        return environment

    def _launch(self, command: list[str]) -> None:
        plan, environment = self.plan, self._environment()

        def spawn() -> None:
            listener = plan.listener
            if self._network and len(self._hosts) > 1:
                listener = socket.create_server(("", network.LAUNCHER_PORT), backlog=1024)
            with self._streams(bool(command)) as (output, error):
                subprocess.Popen(
                    kit.daemon_command(KIT, listener.fileno() if listener else None, command),
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=error,
                    pass_fds=[listener.fileno()] if listener else [],
                    start_new_session=True,
                    preexec_fn=plan.become_user or plan.view.account.become,
                )

        self.enclosure.start(spawn)

    @contextlib.contextmanager
    def _streams(self, wanted: bool) -> Iterator[tuple[int, int]]:
        """Enters the job's directory and opens its output, as the user. A restart adds to what was rolled back."""
        plan = self.plan
        how = plan.append or bool(self._image), plan.make_directories
        try:
            with plan.view.account.acting():
                os.chdir(plan.view.directory)
                output = open_output((plan.output or OUTPUT_PATH) if wanted else os.devnull, *how)
                error = (
                    open_output(plan.error or os.devnull, *how)
                    if wanted and plan.error not in (None, plan.output)
                    else output
                )
        except OSError as failure:
            raise Setback("refused", f"cannot open {as_error(failure)}") from None
        yield output, error
