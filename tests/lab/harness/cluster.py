"""The nodemend command on a provisioned machine, as its users and operators type it."""

import json
from typing import Any

from ...waiting import wait_for
from .machine import Done, Machine


class Cluster:
    def __init__(self, machine: Machine, login: str = "head") -> None:
        self.machine = machine
        self.login = login

    def nodemend(self, *arguments: object, **options: Any) -> Done:
        """Run the command on the login host: as root, who is an operator, unless `user` says otherwise."""
        return self.machine.on(self.login, "nodemend", *arguments, **options)

    def query(self, *arguments: object, **options: Any) -> Any:
        done = self.nodemend(*arguments, "--json", check=False, **options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def submit(self, *arguments: object, user: str = "alice", **options: Any) -> str:
        return self.nodemend("submit", *arguments, user=user, **options).stdout.strip()

    def wait_for_job(self, job: str, *states: str, timeout: float = 120) -> Any:
        """Wait until a job is in one of the states. Ending in another fails at once."""

        def reached() -> Any:
            seen = self.query("job", job)
            if seen["state"] not in (*states, "pending", "running", "suspended"):
                raise RuntimeError(f"job {job} ended, and was never {' or '.join(states)}: {seen}")
            assert seen["state"] in states, seen
            return seen

        return wait_for(reached, f"job {job} to be {' or '.join(states)}", timeout, every=0.25)

    def wait_for_node(self, node: str, *states: str, timeout: float = 120) -> Any:
        def reached() -> Any:
            seen = self.query("node", node)
            assert seen["state"] in states, seen
            return seen

        return wait_for(reached, f"{node} to be {' or '.join(states)}", timeout, every=0.25)
