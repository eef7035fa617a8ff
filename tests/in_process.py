"""The real server in this process, with a made-up clock. Requests pass its validators and handlers, but no socket."""

import json
import re
import shutil
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

from ansible_collections.nodemend.hpc.files.server.access.credentials import Caller, Grant, digest
from ansible_collections.nodemend.hpc.files.server.api import ROUTES, Call
from ansible_collections.nodemend.hpc.files.server.app import App
from ansible_collections.nodemend.hpc.files.server.config import Config
from ansible_collections.nodemend.hpc.files.server.store import database, moving
from ansible_collections.nodemend.hpc.files.server.store.lease import LeaderConnection
from ansible_collections.nodemend.hpc.files.server.store.postgresql import Connection
from ansible_collections.nodemend.hpc.files.server.store.room import Room
from ansible_collections.nodemend.hpc.files.server.store.store import Store
from ansible_collections.nodemend.hpc.plugins.module_utils.records import build, to_json

from tests import postgresql
from tests.integration.loopback import write_certificate

ALICE, BOB, OPERATOR = Caller("alice", 1001), Caller("bob", 1002), Caller("root", 0, operator=True)
ROUTES_BY_PATH = {(route.method, re.sub(r"{\w+}", "{}", route.path)): route for route in ROUTES}


class MadeUpClock:
    """It moves only when told to. `while_asleep` is what happens during a handler's sleep."""

    def __init__(self):
        self.uptime, self.offset, self.boots, self.while_asleep = 100.0, 1_700_000_000.0, 1, lambda: None

    def wall(self):
        return self.uptime + self.offset

    def monotonic(self):
        return self.uptime

    def boot(self):
        return f"boot {self.boots}"

    def reboot(self, off_for):
        self.uptime, self.offset, self.boots = 20.0, self.wall() + off_for - 20, self.boots + 1

    def later(self, seconds, callback):
        """`Server` commits after each request and tick, so it needs no timers."""

    async def sleep(self, seconds):
        if seconds:
            self.while_asleep()


class Server:
    def __init__(self, root, clock, hosts, **settings):
        """`hosts` gives each host's duty."""
        self.root, self.clock, self.app = Path(root), clock, None
        self.addresses = {}
        self.root.mkdir(exist_ok=True)
        write_certificate(self.root)
        paths = {"certificate": f"{root}/ca.pem", "private_key": f"{root}/key.pem", "state_dir": f"{root}/state"}
        self.config = build(Config, paths | postgresql.default_settings() | settings)
        self.start()
        for name, duty in hosts.items():
            self.app.credentials.add(Grant(name, digest(name), [duty]))
        self.app.store.commit()

    def start(self):
        room = Room(self.config.state_dir)
        if self.config.database:
            self.db = LeaderConnection(self.config.database)
            self.db.prepare(self.config)
            self.db.run("UPDATE lease SET expires = '-infinity'")
            assert self.db.take(self.config.url)
        else:
            self.db = database.connect(self.config.state_dir)
            self.db.execute("PRAGMA synchronous = OFF")
        self.app = App(self.config, Store(self.db, room, self.clock.later), self.clock)
        self.app.store.commit()
        self._groups = {type(group).__name__: group for group in self.app.routes}

    def crash(self):
        """As `kill -9`: what is not committed is gone."""
        self.db.close()

    def restart(self):
        self.crash()
        self.start()

    def restore(self, backup, *, on_a_new_host=False):
        """As docs/upgrades.md and docs/standby.md say."""
        self.crash()
        state = Path(self.config.state_dir)
        for path in [*state.glob("nodemend.db*"), *[state / database.IDS_FILE] * on_a_new_host]:
            path.unlink()
        if self.config.database:
            with closing(Connection(self.config.database)) as db:
                db.run("UPDATE lease SET expires = '-infinity'")
            moving.move(self.config, str(backup), replace=True)
        else:
            shutil.copy(backup, state / database.FILE_NAME)
        self.start()

    def tick(self):
        self.app.tick()
        self.app.store.commit()

    def call(self, caller, method, path, *names, **data):
        """`names` fill the `{}` in the path."""
        route = ROUTES_BY_PATH[method, path]
        request = SimpleNamespace(
            match_info=dict(zip(re.findall(r"{(\w+)}", route.path), map(str, names), strict=True)),
            remote=self.addresses.get(caller),
        )
        caller = self.app.credentials.hosts[caller] if isinstance(caller, str) else caller
        arguments = [route.schema.validate_python(data)] if route.schema else []
        handler = route.handler(
            self._groups[route.handler.__qualname__.split(".")[0]], Call(caller, request), *arguments
        )
        try:
            handler.send(None)
        except StopIteration as done:
            return json.loads(to_json(done.value))
        finally:
            self.app.store.commit()
        raise AssertionError(f"{path} waits")

    def repairs_due(self, known, runner="@runner"):
        """The runner's poll, which cannot be asked not to wait."""
        self.app.remediation.take_back(set(known), runner)
        orders = self.app.remediation.dispatch(runner)
        self.app.store.commit()
        return json.loads(to_json(orders))

    def version(self, host):
        """Changes whenever the host's poll would be ended."""
        return self.app.nodes.version(self.app.nodes.hosts[host])
