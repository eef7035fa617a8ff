"""A server and agents as real processes on loopback, started without Ansible."""

import base64
import datetime
import hashlib
import ipaddress
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
from pathlib import Path

from ansible_collections.nodemend.hpc.plugins.module_utils import processes
from ansible_collections.nodemend.hpc.plugins.module_utils.client import Client, read_secret, user_client
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests import postgresql
from tests.waiting import wait_for

BIN = Path(sys.executable).parent
ENDED = ("completed", "failed", "cancelled", "timeout")


def write_certificate(directory):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "loopback")])
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), 1, now - datetime.timedelta(1), now + datetime.timedelta(900)
        )
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (directory / "ca.pem").write_bytes(certificate.public_bytes(pem))
    (directory / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Loopback:
    """`server` and `agent` are laid over the configs, `per_node` over one agent's. n1 is the login host too."""

    def __init__(self, root, nodes=("n1", "n2"), server=None, agent=None, per_node=None, quiet=False):
        self.root, self.nodes, self.quiet, self.daemons = root, nodes, quiet, {}
        self.work = root / "work"
        self.work.mkdir(parents=True)
        write_certificate(root)
        self.port, self.ca = free_port(), str(root / "ca.pem")
        self.url = f"https://127.0.0.1:{self.port}"
        paths = {"certificate": self.ca, "private_key": str(root / "key.pem"), "state_dir": str(root / "server")}
        self.configure("server", {**paths, "port": self.port, **postgresql.default_settings(), **(server or {})})
        self.duties = {name: ["compute"] for name in nodes}
        self.duties.setdefault("n1", []).append("login")
        for name, duties in self.duties.items():
            home = root / name
            (home / "checks.d").mkdir(parents=True)
            config = {
                "name": name,
                "server": self.url,
                "ca": self.ca,
                "credential": str(home / "credential"),
                "duties": duties,
                "state_dir": str(home / "state"),
                "socket": str(home / "agent.sock"),
                "scratch_dir": str(home / "scratch"),
                "checks_dir": str(home / "checks.d"),
                "sweep_interval": 0.5,
                "slots": 4,
                "address": "127.0.0.1",
                "single_user": True,
                "kill_grace": 1,
            }
            self.configure(name, {**config, **(agent or {}), **(per_node or {}).get(name, {})})
        self.settings = {"server": self.url, "ca": self.ca, "socket": str(root / "n1" / "agent.sock")}
        self.configure("client", self.settings)
        self.environment = {**os.environ, "NODEMEND_CONFIG": str(root / "client.yml"), "PWD": str(self.work)}
        self.api = user_client(self.settings, patience=30)

    def __enter__(self):
        try:
            self.grant(self.duties)
            for name in ("server", *self.duties):
                self.start(name)
            self.api.get("/v1/whoami")
            for name in self.nodes:
                self.wait_for_node(name, "ready")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        """Ends the daemons, and this cluster's supervisors and jobs, each by its id."""
        for name in list(self.daemons):
            self.stop(name, signal.SIGKILL)
        mine = [process for name in self.duties for process in self.forks_of(name)]
        for process in [*processes.below(processes.scan(), [process.pid for process in mine]), *mine]:
            processes.send(process, signal.SIGKILL)
        for log in [] if self.quiet else sorted(self.root.glob("*.log")):
            print(f"--- {log.name}\n{log.read_text()[-4000:]}")

    def forks_of(self, name):
        """The agent, its spawner and its supervisors, which all have this cluster's config on their command line."""
        config = os.fsencode(f"--config\0{self.root / name}.yml\0")
        return [process for process in processes.scan() if processes.content(process.pid, "cmdline").endswith(config)]

    def configure(self, name, settings):
        path = self.root / f"{name}.yml"
        path.write_text(json.dumps({**(json.loads(path.read_text()) if path.exists() else {}), **settings}))

    def grant(self, duties):
        """Give each host a new credential, in ROOT/NAME/credential."""
        grants = []
        for name, its in duties.items():
            secret = secrets.token_urlsafe()
            (self.root / name).mkdir(exist_ok=True)
            (self.root / name / "credential").write_text(secret)
            grants.append({"name": name, "sha256": hashlib.sha256(secret.encode()).hexdigest(), "duties": its})
        self.server_command("grant", input=json.dumps(grants))

    def server_command(self, command, *arguments, input=None):
        argv = [BIN / "nodemend-server", command, "--config", self.root / "server.yml", *arguments]
        return subprocess.run(argv, input=input, text=True, stdout=subprocess.PIPE, check=True).stdout

    def start(self, name):
        """Start `server`, `runner`, one of those with a number, or a host's agent, from ROOT/NAME.yml."""
        program = BIN / f"nodemend-{kind if (kind := name.rstrip('0123456789')) in ('server', 'runner') else 'agent'}"
        with open(self.root / f"{name}.log", "ab") as log:
            argv = [program, "run", "--config", self.root / f"{name}.yml"]
            self.daemons[name] = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def stop(self, name, how=signal.SIGTERM):
        daemon = self.daemons.pop(name)
        daemon.send_signal(how)
        daemon.wait(30)

    def as_host(self, name):
        return Client(self.url, self.ca, lambda: read_secret(str(self.root / name / "credential")), patience=30)

    def as_user(self, user, uid, operator=False):
        """A client of another user, for whom the login host vouches."""
        claims, host = {"user": user, "uid": uid, "operator": operator}, self.as_host("n1")
        return Client(self.url, self.ca, lambda: host.post("/v1/agent/vouch", claims), patience=30)

    def nodemend(self, *arguments, check=True, input=None, env=None):
        argv, environment = [BIN / "nodemend", *map(str, arguments)], {**self.environment, **(env or {})}
        done = subprocess.run(
            argv, cwd=self.work, env=environment, input=input, capture_output=True, text=True, check=False
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert not (check and done.returncode), done.stderr
        return done

    def query(self, *arguments):
        return json.loads(self.nodemend(*arguments, "--json").stdout)

    def submit(self, script, **spec):
        """Queue a line of shell through the API, which is quicker than the command."""
        spec = {"directory": str(self.work), "command": ["sh", "-c", script], **spec}
        return self.api.post("/v1/jobs", {"spec": spec, "key": secrets.token_hex()})["id"]

    def job(self, number):
        return self.api.get(f"/v1/jobs/{number}")

    def node(self, name):
        return self.api.get(f"/v1/nodes/{name}")

    def events(self, **query):
        return self.api.get("/v1/events", **query)[::-1]

    def output(self, number):
        return base64.b64decode(self.api.get(f"/v1/jobs/{number}/output")["base64"]).decode()

    def wait_for_job(self, number, state="completed"):
        def settled():
            job = self.job(number)
            return job if job["state"] in (state, *ENDED) else None

        job = wait_for(settled, f"job {number} to be {state}")
        assert job["state"] == state, job
        return job

    def wait_for_output(self, number, text):
        wait_for(lambda: text in self.output(number), f"job {number} to print {text!r}")

    def wait_for_node(self, name, state):
        def reached():
            try:
                node = self.node(name)
            except NodemendError as error:
                raise AssertionError(error) from None
            assert node["state"] == state, node["reason"]
            return node

        return wait_for(reached, f"{name} to be {state}")

    def write_check(self, node, name, script):
        draft = self.root / node / "draft"
        draft.write_text(f"#!/bin/sh\n{script}\n")
        draft.chmod(0o755)
        return draft.rename(self.root / node / "checks.d" / name)
