"""The hwmon check through the real psutil, in a mount namespace where made-up files stand in for the drivers'."""

import json
import os
import subprocess
import sys

import pytest

from tests.checking import write_tree

pytestmark = pytest.mark.skipif(os.geteuid() != 0 or os.path.exists("/dev/ipmi0"), reason="needs root, and no BMC")
PROGRAM = """
import json, pathlib, sys
from tests.checking import check, host, write_tree
sensors = check("hwmon", shutdown=True)
for change in json.loads(sys.argv[1]):
    write_tree(pathlib.Path("/sys/class/hwmon"), change)
    outcome = sensors.run(host())
    print(json.dumps([outcome.status, outcome.message, outcome.facts.get("remedy"), outcome.measurements]))
"""
CHIPS = {
    "hwmon0": {
        "name": "coretemp",
        "temp1_label": "Package id 0",
        "temp1_input": 60000,
        "temp1_max": 85000,
        "temp1_crit": 100000,
    },
    "hwmon1": {"name": "k10temp", "temp1_input": 50000, "temp1_max": 70000},
    "hwmon2": {"name": "nct6779", "temp1_input": 127000, "temp1_crit": 90000, "fan1_input": 4000, "fan2_input": 0},
}


def test_a_critical_temperature_fails_and_a_high_one_or_a_stopped_fan_warns(tmp_path):
    write_tree(
        tmp_path, {f"hwmon/{chip}/{name}": text for chip, files in CHIPS.items() for name, text in files.items()}
    )
    changes = [{}, {"hwmon1/temp1_input": 75000, "hwmon2/fan1_input": 0}, {"hwmon0/temp1_input": 101000}]
    inside = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /sys/class && exec "$@"', tmp_path]
    said = subprocess.check_output([*inside, sys.executable, "-c", PROGRAM, json.dumps(changes)], text=True)
    well, warm, hot = map(json.loads, said.splitlines())
    measured = {"coretemp Package id 0_celsius": 60, "k10temp temp1_celsius": 50, "nct6779 fan1_rpm": 4000}
    assert well == ["pass", "3 sensors are within their limits", None, measured]
    assert warm[:2] == [
        "warn",
        "k10temp temp1 is 75 °C, and its warning limit is 70; nct6779 fan1 is 0 RPM: it has stopped",
    ]
    assert hot[:3] == ["fail", "coretemp Package id 0 is 101 °C, and its critical limit is 100", "shutdown"]
