"""The steady stream of jobs. Each notes its start and end in the ledger, and has one right outcome."""

import base64
import hashlib
import random
import threading
import time

from ansible_collections.nodemend.hpc.files.cli.server import newest
from ansible_collections.nodemend.hpc.files.common.transfer import archive, contents
from ansible_collections.nodemend.hpc.files.common.transfer.wire import Download, Line, upload
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import Refused
from ansible_collections.nodemend.hpc.plugins.module_utils.recovery.remove import remove_tree

from .history import Mark, Order, Outcome

FRAME = """
mark() {{
    read -r now _ < /proc/uptime
    echo "$1 $NODEMEND_JOB_ID $NODEMEND_ATTEMPT $NODEMEND_NODES $now" >> {books}/ledger
}}
exec 9>> {books}/$NODEMEND_JOB_ID.lock
flock -n 9 || mark overlap
mark start
{body}
mark end
"""
"""All of an attempt's processes on its first node inherit the lock, so a leftover counts as an overlap too."""
BODIES = {
    "short": "echo $NODEMEND_JOB_ID > shared.$NODEMEND_JOB_ID; rm shared.$NODEMEND_JOB_ID",
    "long": "sleep {seconds}; ls > /dev/null",
    "chatty": "seq 1 20000; sleep {seconds}; seq 20001 40000",
    "untidy": '{{ mkdir "$TMPDIR/a"; date > "$TMPDIR/a/b"; date > /dev/shm/c; }} 2> /dev/null; (setsid sleep 600 &)',
    "failing": "sleep 0.2; exit 3",
    "overrunning": "sleep 600",
    "wide": "srun sleep {seconds} || exit 1",
    "remote": "until tac in > out; do sleep 0.2; done 2> /dev/null; sleep {seconds}",
    "array": ":",
}
WEIGHTS = {"short": 4, "long": 5, "chatty": 2, "untidy": 2, "remote": 2, "wide": 2}
COUNTED = "".join(f"{number}\n" for number in range(1, 40001))


class Stream:
    """Keeps about `depth` jobs in the queue, and cancels one now and then."""

    def __init__(self, cluster, orders, seed, depth):
        self._cluster, self._orders, self._depth = cluster, orders, depth
        self._luck, self._client = random.Random(f"jobs {seed}"), cluster.client()
        self._line = Line(cluster.client(), 300)
        self._books, self._inputs = cluster.root / "books", cluster.root / "inputs"
        for directory in (self._books, self._inputs):
            directory.mkdir()
        self._books.chmod(0o777)
        self.stopping = threading.Event()

    def run(self):
        kinds = [kind for kind in BODIES for _ in range(WEIGHTS.get(kind, 1))]
        while not self.stopping.wait(0.2):
            for _ in range(self._depth - len(self._client.get("/v1/jobs"))):
                number = self.submit(self._luck.choice(kinds))
                if self._luck.random() < 0.04:
                    self._cancel(max(1, number - self._luck.randrange(8)))

    def submit(self, kind, tasks=3):
        body = BODIES[kind].format(seconds=round(self._luck.uniform(0.3, 3), 1))
        spec = {
            "directory": str(self._cluster.work),
            "command": ["sh", "-c", FRAME.format(books=self._books, body=body)],
        }
        expected = {}
        match kind:
            case "chatty":
                expected["output"] = COUNTED
            case "failing":
                expected["state"] = "failed"
            case "overrunning":
                spec["time_limit"], expected["state"] = 1, "timeout"
            case "wide":
                spec["nodes"] = 2
            case "array":
                spec["array"] = list(range(tasks))
            case "remote":
                spec["upload"], expected["result"] = self._upload()
        first = self._client.post("/v1/jobs", {"spec": spec, "key": self._luck.randbytes(16).hex()})["id"]
        for number in range(first, first + len(spec.get("array", "1"))):
            self._orders[number] = Order(kind, **expected)
        return first

    def has_begun(self):
        return (self._books / "ledger").exists()

    def live(self):
        return self._client.get("/v1/jobs")

    def ledger(self):
        lines = map(str.split, (self._books / "ledger").read_text().splitlines())
        return [
            Mark(what, int(job), int(attempt), nodes.split(","), float(now)) for what, job, attempt, nodes, now in lines
        ]

    def outcomes(self):
        """Every job that the server has. Results are fetched for it."""
        found = {}
        for job in newest(self._client, "/v1/jobs", None, all=True):
            found[job["id"]] = outcome = read_outcome(self._client, job["id"])
            if outcome.state == "completed" and (order := self._orders.get(job["id"])) and order.kind == "remote":
                outcome.result = self._fetch(job["id"])
        return found

    def _cancel(self, number):
        """The first task of an array stands for all, so arrays are left alone."""
        if self._orders[number].kind != "array":
            self._orders[number].cancelled = True
            self._client.post(f"/v1/jobs/{number}/cancel")

    def _upload(self):
        """The checksums of new inputs and of the file that the job makes of them."""
        lines = [f"{self._luck.random()}\n" for _ in range(self._luck.choice((1, 100, 3000, 30000)))]
        (self._inputs / "in").write_text("".join(lines))
        while True:
            try:
                sent = upload(self._line, "/v1/inputs", lambda: archive.pack(*contents.inputs(str(self._inputs))))
            except Refused as refusal:
                if "room" not in str(refusal) and "space" not in str(refusal):
                    raise
                time.sleep(0.5)
            else:
                return sent, hashlib.sha256("".join(reversed(lines)).encode()).hexdigest()

    def _fetch(self, number):
        place = self._cluster.root / "fetched"
        remove_tree(str(place))
        for result in self._client.get(f"/v1/jobs/{number}/results")[0]["results"]:
            source = Download(self._line, f"/v1/jobs/{number}/results/{result['sha256']}", result["sha256"])
            list(archive.unpack(source, str(place)))
        return hashlib.sha256((place / "out").read_bytes()).hexdigest() if (place / "out").exists() else None


def read_outcome(client, number):
    job = client.get(f"/v1/jobs/{number}")
    output = base64.b64decode(client.get(f"/v1/jobs/{number}/output")["base64"]).decode()
    return Outcome(job["state"], job["reason"], job["history"], output)
