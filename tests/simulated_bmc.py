"""A BMC played by OpenIPMI's ipmi_sim, which speaks real IPMI over UDP."""

import contextlib
import os
import socket
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

from ansible_collections.nodemend.hpc.plugins.module_utils.ipmi.bmc import Bmc

from tests.needs import need
from tests.waiting import wait_for

TEMPERATURE, FAN, POWER = (0x01, 1), (0x04, 18), (0x0B, 6)
"""A sensor's type and unit."""
NO_LIMITS = (None,) * 6


@dataclass
class SimulatedSensor:
    """`limits` run from the upper fatal one down to the upper warning, then likewise from the lower fatal one."""

    name: str
    kind: tuple[int, int]
    value: int
    limits: tuple = NO_LIMITS
    step: int = 1

    def record(self, number):
        """A full sensor record, as in section 43.1 of the IPMI specification."""
        body = bytearray(43)
        body[0], body[2], body[3], body[5], body[6] = 0x20, number, 7, 0x67, 0x48
        body[7], body[8], body[16], body[19] = self.kind[0], 1, self.kind[1], self.step
        body[42] = 0xC0 | len(self.name)
        body += self.name.encode()
        return struct.pack("<HBBB", number, 0x51, 1, len(body)) + body


SENSORS = (
    SimulatedSensor("CPU Temp", TEMPERATURE, 45, (95, 85, 75, None, None, None)),
    SimulatedSensor("Fan 1", FAN, 5000, (None, None, None, 500, 1000, 1500), step=100),
    SimulatedSensor("PSU Power", POWER, 240, step=4),
)

_POWER_IN_A_FILE = """#!/bin/sh
case "$1 $2" in
  "get power") echo "power:$(cat "$0.state")" ;;
  "set power") echo "$3" > "$0.state" ;;
esac
"""


class SimulatedBmc:
    """Use it with `with`. `chassis` is a script that answers `get power` and obeys `set power 0|1`.

    `prefix` is put before the simulator's command, to start it in another network namespace.
    """

    user, password = "admin", "bmc-secret"

    def __init__(self, directory, sensors=SENSORS, *, address="127.0.0.1", port=None, chassis=None, prefix=()):
        self.directory, self.sensors, self.prefix = Path(directory), sensors, list(prefix)
        self.address, self.port = address, port or _free_port()
        self.chassis = chassis or _POWER_IN_A_FILE
        self.password_file = self.directory / "password"

    def __enter__(self):
        program = need("ipmi_sim")
        (self.directory / "state").mkdir(parents=True, exist_ok=True)
        self.password_file.write_text(self.password + "\n")
        script = self.directory / "chassis"
        script.write_text(self.chassis)
        script.chmod(0o755)
        script.with_suffix(".state").write_text("1\n")
        (self.directory / "lan.conf").write_text(self._lan(script))
        (self.directory / "sim.emu").write_text("\n".join(self._commands()) + "\n")
        self._unread = {self.directory / f"sensor{number}": sensor for number, sensor in enumerate(self.sensors, 1)}
        for pipe in self._unread:
            os.mkfifo(pipe)
        self._log = self.directory / "log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*self.prefix, program, "-c", "lan.conf", "-f", "sim.emu", "-s", "state", "-p"],
                cwd=self.directory,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                text=True,
            )
        wait_for(self._answer_first_polls, "ipmi_sim to poll its sensors")
        self.tell("mc_enable 0x20")
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def client(self, **changes):
        return Bmc(**self.login() | changes)

    def login(self):
        return {"address": self.address, "port": self.port, "user": self.user, "password": self.password}

    def settings(self):
        """For the `ipmi` check."""
        return {"address": self.address, "port": self.port, "user": self.user, "password_file": str(self.password_file)}

    def tell(self, command):
        """Give the simulator's console a command, and wait for its next prompt."""
        self._told = getattr(self, "_told", 0) + 1
        self.process.stdin.write(command + "\n")
        self.process.stdin.flush()
        wait_for(lambda: self._log.read_text().count("> ") > self._told, f"ipmi_sim to take {command!r}")

    def set(self, name, value):
        number, sensor = next((n, sensor) for n, sensor in enumerate(self.sensors, 1) if sensor.name == name)
        self.tell(f"sensor_set_value 0x20 0 {number} {value // sensor.step} 1")

    def log_event(self, sensor_type, number, event_type, offset):
        self.tell(f"sel_add 0x20 2 0 0 0 0 0x20 0 4 {sensor_type} {number} {event_type} {offset} 0xff 0xff")

    def _answer_first_polls(self):
        """OpenIPMI 2.0.37 reports no sensor that it has not polled. Later polls fail, and leave the sensor as it is."""
        for pipe, sensor in list(self._unread.items()):
            with contextlib.suppress(OSError), open(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "w") as answer:
                pipe.unlink()
                answer.write(str(sensor.value // sensor.step))
                del self._unread[pipe]
        return not self._unread

    def _lan(self, script):
        return f"""name "bmc"
set_working_mc 0x20
startlan 1
  addr {self.address} {self.port}
  priv_limit admin
  allowed_auths_callback md5
  allowed_auths_user md5
  allowed_auths_operator md5
  allowed_auths_admin md5
  guid 0123456789abcdef0123456789abcdef
endlan
chassis_control "{script}"
user 2 true "{self.user}" "{self.password}" admin 10 md5
"""

    def _commands(self):
        yield "mc_setbmc 0x20"
        yield "mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02"
        yield "sel_enable 0x20 1000 0x0a"
        for number, sensor in enumerate(self.sensors, 1):
            yield "main_sdr_add 0x20 " + " ".join(map(str, sensor.record(number)))
            yield f'sensor_add 0x20 0 {number} {sensor.kind[0]} 1 poll 200 file "sensor{number}"'
            yield f"sensor_set_value 0x20 0 {number} {sensor.value // sensor.step} 0"
            enabled = "".join("0" if limit is None else "1" for limit in sensor.limits)
            raw = " ".join(str((limit or 0) // sensor.step) for limit in sensor.limits)
            yield f"sensor_set_threshold 0x20 0 {number} settable {enabled} {raw}"
            yield f"sensor_set_event_support 0x20 0 {number} enable scanning per-state" + " 000111111111111" * 4


def _free_port():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
