"""Run on n1: reports with n1's credential that a job of n3's has written something and ended."""

import sys
from pathlib import Path

from ansible_collections.nodemend.hpc.plugins.module_utils.client import Client, read_secret
from ansible_collections.nodemend.hpc.plugins.module_utils.yaml_file import read_yaml

config = read_yaml("/etc/nodemend/agent.yml")
client = Client(config["server"], config["ca"], lambda: read_secret(config["credential"]))
attempt = {"job": int(sys.argv[1]), "attempt": 1}
report = {
    "session": "forged",
    "sequence": 1,
    "boot_id": Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
    "status": {"capacity": {"slots": 4}, "health": {}},
    "outputs": [{**attempt, "offset": 8, "base64": "Zm9yZ2VkCg=="}],
    "attempts": [{**attempt, "phase": "ended", "outcome": "exited", "exit_code": 0}],
}
# The server takes it for what it is: n1's word about n1.
assert client.get("/v1/whoami")["name"] == "n1"
assert client.post("/v1/agent/report", report) == {"accepted": True}
