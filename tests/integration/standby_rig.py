"""Two servers on loopback. All that reaches one, and all that it says to PostgreSQL, passes relays of its own."""

import contextlib
import json
import signal
from urllib.parse import urlsplit

import requests
from ansible_collections.nodemend.hpc.plugins.module_utils.client import user_client

from tests.integration.loopback import Loopback, free_port
from tests.integration.relay import Relay
from tests.waiting import wait_for


class Pair(Loopback):
    """`server` leads at first, and `server2` stands by. `database` is the servers' setting of that name."""

    def __init__(self, root, database, server=None, **options):
        super().__init__(root, server={**(server or {}), "shared_dir": str(root / "shared")}, **options)
        (root / "shared").mkdir()
        self.runs, self.servers, self.relays, self._stack = root / "runs", {}, {}, contextlib.ExitStack()
        self.runs.touch()
        common, port = json.loads((root / "server.yml").read_text()), urlsplit(database["url"]).port
        for name in ("server", "server2"):
            own = {"port": free_port(), "state_dir": str(root / name)}
            front, back = self.relays[name] = [self._stack.enter_context(Relay(each)) for each in (own["port"], port)]
            relayed = database | {"url": database["url"].replace(f":{port}/", f":{urlsplit(back.url).port}/")}
            self.configure(name, common | own | {"url": front.url, "database": relayed})
            self.servers[front.url] = name
        self.url = self.settings["server"] = ",".join(self.servers)
        for name in (*self.duties, "client"):
            self.configure(name, {"server": self.url})
        self.api = user_client(self.settings, patience=30)

    def __enter__(self):
        super().__enter__()
        try:
            self.start("server2")
            wait_for(lambda: self.stands_by("server2"), "server2 to stand by")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        with self._stack:
            super().__exit__()

    def read_runs(self):
        return self.runs.read_text()

    def harm(self, how, name):
        """A killed host does not close its connections either."""
        if how == "freeze":
            self.daemons[name].send_signal(signal.SIGSTOP)
            return
        for relay in self.relays[name]:
            relay.cut()
        if how == "kill":
            self.stop(name, signal.SIGKILL)

    def mend(self, how, name):
        if how == "freeze":
            self.daemons[name].send_signal(signal.SIGCONT)
            return
        for relay in self.relays[name]:
            relay.join()
        if how == "kill":
            self.start(name)

    def ask(self, name, path, **headers):
        with requests.Session() as session:
            session.trust_env = False
            url = self.relays[name][0].url + path
            return session.get(url, headers=headers, verify=self.ca, timeout=2, allow_redirects=False)

    def stands_by(self, name):
        with contextlib.suppress(requests.RequestException):
            return self.ask(name, "/v1/whoami").text.endswith(tuple(f'{url} leads"}}' for url in self.servers))
        return False
