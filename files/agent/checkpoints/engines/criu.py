"""Saves and restores unmodified processes with CRIU.

CRIU runs as the job's user, with a few capabilities, and restores with none that overrides file permissions.
It can so open programs in a root-squashed home, and cannot be led to hand the job a file that the user may not read.
"""

from __future__ import annotations

import contextlib
import json
import logging
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .....plugins.module_utils import processes, state_file
from .....plugins.module_utils.errors import NodemendError
from .....plugins.module_utils.processes import SYSTEM_PATH
from .....plugins.module_utils.recovery.remove import remove_tree
from ... import kernel
from .. import freezer, outside_files, resets
from ..enclosure import ROOT_PID
from ..images import Runs
from ..task import Setback, Task
from ..view import KIT, TEMPORARY, VAULT, within
from ..waking import wake
from . import criu_images, criu_links, criu_pages
from .base import Engine

log = logging.getLogger(__name__)
_OPTIONS = (
    *("--no-default-config", "--unprivileged", "--tcp-established", "--file-locks"),
    *("--network-lock=skip", "--manage-cgroups=ignore", "--log-file=criu.log"),
)
# With CAP_SETUID it would turn itself into root.
_CAPABILITIES = {
    "SETGID": 6,
    "SETPCAP": 8,
    "NET_ADMIN": 12,
    "NET_RAW": 13,
    "IPC_LOCK": 14,
    "SYS_PTRACE": 19,
    "SYS_ADMIN": 21,
    "SYS_NICE": 23,
    "SYS_RESOURCE": 24,
    "CHECKPOINT_RESTORE": 40,
}
_FACTS, _TEMPORARY_FILES = "nodemend.json", "temporary.tar"
_NEEDED_FOR = {"--link-remap": 2, "--track-mem": 1}
"""DAC_READ_SEARCH links a file by its descriptor, and DAC_OVERRIDE opens `clear_refs` as CRIU does, also to read it.

Both are for dumps, which hand the job nothing, and never together: a link must need the user's own right to write.
"""
_WORTH_A_PRE_DUMP = 128 << 20
_REST = 9
"""How many checkpoints go without a pre-dump after one that failed or did not help."""
_COMPLAINT = re.compile(r"Error \([^)]*\): (.*)")
_TRACED = re.compile(rb"TracerPid:\s*[1-9]")
_INNER_PID = re.compile(rb"\nNSpid:.*\t([0-9]+)")
_TRANSIENT = re.compile("In-flight connection|Unable to interrupt|Unable to (de)?attach")


class Criu(Engine):
    private_network = True
    restores_processes = True

    @classmethod
    def check(cls) -> None:
        for program in ("criu", "ip", "bridge", "nft", "nsenter", "tar"):
            if not shutil.which(program, path=SYSTEM_PATH):
                raise NodemendError(f"{program} is not installed")

    def environment(self) -> dict[str, str]:
        """Keep MPI to TCP and plain shared memory."""
        return {
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "^openib,uct,ofi,usnic,smcuda",
            "OMPI_MCA_osc": "^ucx",
            "OMPI_MCA_smsc": "^cma,xpmem,knem",
            "OMPI_MCA_btl_vader_single_copy_mechanism": "none",  # Open MPI 4's way to say that.
            "UCX_TLS": "tcp,self,posix",
            "FI_PROVIDER": "tcp",
        }

    def announce(self) -> None:
        self._probe_kernel()

    def image_size(self) -> int:
        memory = sum(process.rss for process in self.enclosure.members())
        usage = self.enclosure.run(["du", "--summarize", "--one-file-system", "--block-size=1", *TEMPORARY])
        return memory + sum(int(line.split()[0]) for line in usage.stdout.splitlines())

    def would_copy_ahead(self, size: int) -> bool:
        if rest := state_file.load(int, self._resting):
            state_file.save(self._resting, rest - 1)
        return size >= _WORTH_A_PRE_DUMP and not rest

    def copy_ahead(self, images: str) -> float:
        """CRIU refuses this at once on a kernel that does not track dirty pages. The dump is then a whole one."""
        early = os.path.join(images, criu_pages.EARLY)
        os.mkdir(early, 0o700)
        os.chown(early, self.enclosure.view.account.uid, -1)
        try:
            self._vet(self.enclosure.members())
            self._criu("pre-dump", f"--tree={ROOT_PID}", "--track-mem", "--timeout=10", images=early)
        except NodemendError as error:
            if _was_killed(error):
                raise
            log.debug("no pre-dump: %s", error)
            state_file.save(self._resting, _REST)
            remove_tree(early)
            return 0
        return criu_images.frozen_time(self.enclosure.path(f"{VAULT}/criu"))

    def freeze(self) -> None:
        super().freeze()
        assert self.network
        self.network.close()

    def dump(self, images: str) -> None:
        members, own = self.enclosure.members(), (*self.enclosure.view.copies, *TEMPORARY)
        self._vet(members)
        held = outside_files.survey(members)
        private = self.layers.own(each.path for each in held) if self.layers else set()
        private -= {path for path in private if within(path, self.enclosure.view.writable)}
        files = outside_files.outside((each for each in held if each.path not in private), own)
        facts: dict[str, object] = {"clocks": self.enclosure.clocks(), "links": {}}
        assert self.network
        if self.network.relay.services:
            facts["resets"] = [name for name, each in self._sockets() if resets.has_unread_reset(each)]
        surroundings = Task(lambda: self._save_surroundings(images, files))
        if places := criu_links.directories(held, own, private):
            # tar must not meet CRIU's links as they come and go.
            facts["files"] = surroundings.result()
            facts["links"] = self._dump_with_links(images, places)
        else:
            try:
                self._dump(images)
            except Setback:
                # It decides what becomes of the job, so tar's complaint must not take its place.
                with contextlib.suppress(NodemendError):
                    surroundings.result()
                raise
            except Exception:
                surroundings.result()
                raise
            facts["files"] = surroundings.result()
        state_file.save(os.path.join(images, _FACTS), facts)

    def _dump(self, images: str) -> None:
        if not os.path.exists(os.path.join(images, criu_pages.EARLY)):
            self._dump_frozen(images)
            return
        state_file.save(self._resting, _REST)
        try:
            self._dump_frozen(images, "--track-mem", f"--prev-images-dir={criu_pages.EARLY}")
        except NodemendError as error:
            # The pre-dump may be the cause, and the next try goes without.
            raise error if _was_killed(error) else Setback("transient", str(error)) from None

    def _dump_frozen(self, images: str, *options: str) -> None:
        # CRIU thaws the cgroup while it holds the processes itself, and freezes it again.
        switch = os.path.join(self.cgroup, "cgroup.freeze")
        os.chown(switch, self.enclosure.view.account.uid, -1)
        state_file.save(self._dumping, {})
        try:
            with _opened(self.cgroup) as cgroup:
                self._criu(
                    *("dump", f"--tree={ROOT_PID}", "--leave-running", f"--freeze-cgroup=/proc/self/fd/{cgroup}"),
                    *("--ghost-limit=4095M", "--timeout=60", *options),
                    images=images,
                    keep=cgroup,
                )
            os.unlink(self._dumping)
        finally:
            os.chown(switch, 0, -1)

    def _dump_with_links(self, images: str, places: list[str]) -> dict[str, str]:
        script = f"{KIT}/note-links"
        with open(self.enclosure.path(script), "wb") as file:
            os.fchmod(file.fileno(), 0o755)
            file.write(criu_links.action_script(places))
        if os.path.exists(early := os.path.join(images, criu_pages.EARLY)):
            state_file.save(self._resting, _REST)
            remove_tree(early)
        self._dump_frozen(images, "--link-remap", f"--action-script={script}")
        with open(self.enclosure.path(f"{VAULT}/criu/{criu_links.NOTES}"), "rb") as notes:
            noted = notes.read()
        return self.enclosure.call_as_user(lambda: criu_links.other_names(noted)) if noted else {}

    def interrupt(self) -> None:
        """Else the processes would run the moment that CRIU lets go of them, with their connections unusable."""
        freezer.begin_freezing(self.cgroup)

    def thaw(self) -> None:
        assert self.network
        try:
            if os.path.exists(self._dumping):
                self._end_tcp_repair()
                os.unlink(self._dumping)
            self.network.open()
        finally:
            super().thaw()

    def seal(self, images: str, on_progress: Callable[[int], object]) -> None:
        joined = 0
        if os.path.exists(os.path.join(images, criu_pages.EARLY)):
            within_pause = criu_pages.size(images)
            criu_pages.make_whole(images, on_progress)
            joined = criu_pages.size(images)
            if within_pause < joined / 2:
                os.unlink(self._resting)
        facts = _read(os.path.join(images, _FACTS))
        known = state_file.load(outside_files.Digests, self._digests) or {}
        facts["files"], known = self.enclosure.call_as_user(
            lambda: outside_files.fingerprints(facts["files"], known, lambda size: on_progress(joined + size))
        )
        state_file.save(self._digests, known)
        state_file.save(os.path.join(images, _FACTS), facts)

    def runs(self, images: str) -> Runs:
        return criu_pages.runs(images)

    def restore(self, images: str) -> None:
        assert self.network
        facts = _read(os.path.join(images, _FACTS))
        self.enclosure.set_clocks(facts["clocks"])
        files, writable = facts["files"], self.enclosure.view.writable
        state_file.save(self._digests, self.enclosure.call_as_user(lambda: outside_files.verify(files, writable)))
        if growing := outside_files.growing(files, writable):
            criu_images.forget_sizes(images, growing)
        self._probe_kernel()
        self.network.close()
        with open(os.path.join(images, _TEMPORARY_FILES), "rb") as archive:
            _succeed(self.enclosure.run(["tar", "-xpf", "-", "-C", "/"], stdin=archive))
        if facts["links"]:
            self.enclosure.call_as_user(lambda: criu_links.link_again(facts["links"]))
        try:
            self._criu("restore", "--restore-detached", "--leave-stopped", images=images, in_cgroup=True)
        except NodemendError as error:
            raise Setback("unrestorable", str(error)) from None
        self.enclosure.reserve_low_pids()
        for name, connection in self._sockets():
            if name in facts.get("resets", ()):
                resets.reset_again(connection)
            elif resets.leads_outside(connection, self.network.relay.is_own):
                resets.reset(connection)

    def connect(self) -> None:
        assert self.network
        self.network.open()

    def resume(self) -> None:
        # Children first, so that no parent finds one stopped.
        for process in reversed(self.enclosure.members()):
            wake(process)

    @property
    def _dumping(self) -> str:
        return self.enclosure.path(f"{VAULT}/dumping")

    @property
    def _resting(self) -> str:
        """Holds the number of checkpoints that are yet to go without a pre-dump."""
        return self.enclosure.path(f"{VAULT}/resting")

    @property
    def _digests(self) -> str:
        """Spares each checkpoint of an attempt from reading the job's libraries again."""
        return self.enclosure.path(f"{VAULT}/digests")

    def _probe_kernel(self) -> None:
        """CRIU does this at its first run. It needs an open network, and takes longer than a small dump."""
        if not os.path.exists(self.enclosure.path(f"{VAULT}/criu/criu.kdat")):
            self._criu("cpuinfo", "dump")

    def _vet(self, members: list[processes.Process]) -> None:
        """Refuse what CRIU would save without complaint, and could not bring back."""
        tops = [process for process in members if process.ppid == self.enclosure.pid]
        if not tops:
            raise Setback("transient", "the job has ended")
        if len(tops) > 1:
            raise NodemendError(f"{tops[-1].name} has left the job's process tree")
        for process in members:
            if _user_namespace(process.pid) != _user_namespace(self.enclosure.pid):
                raise NodemendError(
                    f"{process.name} runs in a user namespace, as Apptainer's containers do, and criu cannot save one; "
                    "use --engine app, if the program writes restart files"
                )

    def _save_surroundings(self, images: str, files: dict[str, bool]) -> object:
        """What CRIU does not look at: IPC objects, which cannot be saved, temporary directories, and outside files."""
        if any(self.enclosure.call(lambda: [_lines(f"/proc/sysvipc/{kind}") > 1 for kind in ("shm", "sem", "msg")])):
            raise NodemendError("the job uses System V shared memory, semaphores or queues; use --engine app")
        view = self.enclosure.view
        mounts = [f"--exclude={path[1:]}" for path in (KIT, view.directory, *view.writable, *view.shared)]
        tar = ["tar", "-cf", "-", "-C", "/", "--format=posix", "--sparse", "--anchored", "--no-wildcards", *mounts]
        names = [f"{path[1:]}/{name}" for path in TEMPORARY for name in os.listdir(self.enclosure.path(path))]
        with open(os.path.join(images, _TEMPORARY_FILES), "wb") as archive, open(os.memfd_create(""), "w+b") as listing:
            listing.write(b"".join(os.fsencode(name) + b"\0" for name in names))
            listing.seek(0)
            _succeed(self.enclosure.run([*tar, "--null", "--files-from=-"], stdin=listing, stdout=archive))
        return self.enclosure.call_as_user(lambda: outside_files.glance(files, view.writable))

    def _criu(
        self, *arguments: str, images: str | None = None, keep: int | None = None, in_cgroup: bool = False
    ) -> None:
        work = self.enclosure.path(f"{VAULT}/criu")
        # CRIU keeps what it has learnt of the kernel, and only a pre-dump may try whether that tracks dirty pages.
        cache = "tracking" if "--track-mem" in arguments else "."
        for directory in (work, f"{work}/{cache}"):
            os.makedirs(directory, exist_ok=True)
            os.chown(directory, self.enclosure.view.account.uid, -1)
        with _opened(work) as own, _opened(images or work) as pictures:
            done = self.enclosure.run(
                ["criu", *arguments, *_OPTIONS, f"--work-dir=/proc/self/fd/{own}", f"-D/proc/self/fd/{pictures}"],
                environment={"XDG_RUNTIME_DIR": f"/proc/self/fd/{own}/{cache}"},
                capabilities=_capabilities(arguments),
                in_cgroup=in_cgroup,
                stdout=subprocess.DEVNULL,
                pass_fds=[own, pictures, *([keep] if keep else [])],
            )
        if done.returncode < 0:
            raise Setback("interrupted", f"criu {arguments[0]} was killed by {signal.Signals(-done.returncode).name}")
        if done.returncode:
            log = done.stderr
            with contextlib.suppress(FileNotFoundError), open(os.path.join(work, "criu.log"), "rb") as file:
                log += file.read()
            complaints = _COMPLAINT.findall(log.decode(errors="replace"))
            message = f"criu {arguments[0]} failed: {'; '.join(complaints[:2]) or f'status {done.returncode}'}"
            raise Setback("transient", message) if _TRANSIENT.search(message) else NodemendError(message)

    def _end_tcp_repair(self) -> None:
        """A CRIU that was killed leaves the job's connections in repair mode, where they carry nothing."""
        patience = time.monotonic() + 5
        for process in self.enclosure.members():
            while _TRACED.search(processes.content(process.pid, "status")) and time.monotonic() < patience:
                time.sleep(0.01)
        for _, connection in self._sockets():
            with contextlib.suppress(OSError):
                if connection.getsockopt(socket.IPPROTO_TCP, resets.TCP_REPAIR):
                    connection.setsockopt(socket.IPPROTO_TCP, resets.TCP_REPAIR, 0)

    def _sockets(self) -> Iterator[tuple[str, socket.socket]]:
        """Those of the job's processes, each borrowed until the next, and with a name that a restore keeps."""
        for process in self.enclosure.members():
            with contextlib.suppress(OSError), _closing(os.pidfd_open(process.pid)) as handle:
                pid = b"".join(_INNER_PID.findall(processes.content(process.pid, "status"))).decode()
                for number in os.listdir(f"/proc/{process.pid}/fd"):
                    if os.readlink(f"/proc/{process.pid}/fd/{number}").startswith("socket:"):
                        with contextlib.suppress(OSError), _borrowed(handle, int(number)) as connection:
                            yield f"{pid}/{number}", connection


def _was_killed(error: NodemendError) -> bool:
    return isinstance(error, Setback) and error.kind == "interrupted"


def _user_namespace(pid: int) -> int:
    return os.stat(f"/proc/{pid}/ns/user").st_ino


def _borrowed(handle: int, number: int) -> socket.socket:
    return socket.socket(fileno=kernel.borrow_descriptor(handle, number))


def _capabilities(arguments: Iterable[str]) -> int:
    more = (_NEEDED_FOR[argument] for argument in arguments if argument in _NEEDED_FOR)
    own = int(processes.content(os.getpid(), "status").partition(b"CapEff:")[2].split()[0], 16)
    return own & sum(1 << number for number in (*_CAPABILITIES.values(), *more))


@contextlib.contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _opened(directory: str) -> contextlib.AbstractContextManager[int]:
    return _closing(os.open(directory, os.O_RDONLY | os.O_DIRECTORY))


def _succeed(done: subprocess.CompletedProcess[bytes]) -> None:
    if done.returncode:
        raise NodemendError(os.fsdecode(done.stderr).partition("\n")[0] or f"{done.args[0]} was killed")


def _lines(path: str) -> int:
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        return len(file.readlines())
    return 0


def _read(path: str) -> Any:
    with open(path, encoding="ascii") as file:
        return json.load(file)


ENGINE = Criu
