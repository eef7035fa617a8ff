"""The one process that imports requests, and pyghmi, which has no timeouts, weighs 15 MB and cannot survive a fork.

It reads one request as JSON on standard input, prints one answer and exits.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import sys
import time
from collections.abc import Iterator
from typing import Any

from ..records import to_json
from .readings import MAX_EVENTS

LIMITS = ("lower_warning", "lower_critical", "lower_fatal", "upper_warning", "upper_critical", "upper_fatal")
"""In the order of the Get Sensor Thresholds command."""
_USER, _OPERATOR = 2, 3


def _health(mask: int) -> str:
    return "critical" if mask & 6 else "warning" if mask else "ok"


def _limits(bmc: Any, record: Any) -> dict[str, float]:
    """Readings carry no thresholds, and the command returns them raw."""
    from pyghmi.ipmi import sdr

    reply = bmc.raw_command(netfn=4, command=0x27, rslun=record.sensor_lun, data=(record.sensor_number,))
    if "error" in reply or len(reply["data"]) < 7:
        return {}
    readable, *values = reply["data"][:7]
    # A sensor that measures 1/x has its raw upper limits at the lower end.
    names = LIMITS[3:] + LIMITS[:3] if record.linearization == 7 else LIMITS
    signed = {1: sdr.ones_complement, 2: sdr.twos_complement}.get(record.numeric_format)
    limits = {}
    for bit, (name, raw) in enumerate(zip(names, values)):
        if readable >> bit & 1:
            with contextlib.suppress(ArithmeticError, ValueError):
                limits[name] = round(record.decode_value(bmc, signed(raw, 8) if signed else raw), 3)
    return limits


def _sensors(bmc: Any) -> Iterator[dict[str, Any]]:
    repository = bmc.init_sdr()
    for key in repository.get_sensor_numbers():
        record = repository.sensors[key]
        reply = bmc.raw_command(netfn=4, command=0x2D, rslun=record.sensor_lun, data=(record.sensor_number,))
        try:
            # The byte of states is optional, and one odd sensor must not hide the others.
            reading = record.decode_sensor_reading(bmc, bytes(reply["data"]).ljust(3, b"\0"))
        except (KeyError, ArithmeticError, ValueError, NotImplementedError, AttributeError):
            continue
        if "error" not in reply and not reading.unavailable:
            analog = reading.value is not None
            yield {
                "id": key,
                "name": reading.name,
                "type": reading.type,
                "value": round(reading.value, 3) if analog else None,
                "units": reading.units,
                "reported": _health(reading.health),
                "states": reading.states,
                "limits": _limits(bmc, record) if analog else {},
            }


def _watts(bmc: Any) -> float | None:
    """DCMI's Get Power Reading, which not every BMC has."""
    reply = bmc.raw_command(netfn=0x2C, command=2, data=(0xDC, 1, 0, 0))
    return None if "error" in reply or len(reply["data"]) < 3 else reply["data"][1] | reply["data"][2] << 8


def _events(bmc: Any) -> list[dict[str, Any]]:
    return [
        {
            "record": event["record_id"],
            "time": event.get("timestamp", ""),
            "sensor": event.get("component_id", ""),
            "name": event.get("component") or "",
            "type": event.get("component_type", ""),
            "code": event.get("event_id", ""),
            "text": event.get("event", ""),
            "severity": _health(event.get("severity", 0)),
            "asserted": not event.get("deassertion", False),
        }
        for event in list(bmc.get_event_log())[-MAX_EVENTS:]
    ]


def _read(bmc: Any, request: dict[str, Any]) -> dict[str, Any]:
    if request["cache_dir"]:
        with contextlib.suppress(OSError):
            os.makedirs(request["cache_dir"], exist_ok=True)
            if os.statvfs(request["cache_dir"]).f_bavail > 1000:
                bmc.set_sdr_cachedir(request["cache_dir"])
    # The log's size and times of change; reading the log itself costs a round trip an entry.
    info = bmc.raw_command(netfn=0x0A, command=0x40)
    stamp = "" if "error" in info else bytes(info["data"][1:13]).hex()
    return {
        "power": bmc.get_power()["powerstate"],
        "watts": _watts(bmc),
        "sensors": list(_sensors(bmc)),
        "log_stamp": stamp,
        "events": _events(bmc) if stamp and stamp != request["log_stamp"] else None,
    }


def _power(bmc: Any, request: dict[str, Any]) -> dict[str, Any]:
    if request["state"]:
        bmc.set_power(request["state"], wait=True)
    return {"power": bmc.get_power()["powerstate"]}


def _wake_often() -> None:
    """pyghmi misses a reply that comes just before it starts to wait, and then sleeps for most of a second."""
    from pyghmi.ipmi.private import session

    if wait := getattr(session, "_io_wait", None):
        session._io_wait = lambda timeout, *others: wait(min(timeout, 0.01), *others)


def _serve_ipmi(request: dict[str, Any]) -> dict[str, Any]:
    from pyghmi.ipmi.command import Command

    action = {"read": _read, "power": _power}[request["action"]]
    login = request["bmc"]
    if not login["address"]:
        return action(Command(), request)
    _wake_often()
    # Given text in place of bytes, pyghmi takes a dead BMC for a live one.
    bmc = Command(
        login["address"],
        login["user"].encode(),
        login["password"].encode(),
        port=login["port"],
        privlevel=_OPERATOR if request.get("state") else _USER,
    )
    try:
        return action(bmc, request)
    finally:
        with contextlib.suppress(Exception):  # A BMC has few sessions.
            bmc.ipmi_session.logout()


class _OutOfTime(BaseException):
    """Passes through the libraries' own handlers."""


def _serve_redfish(request: dict[str, Any]) -> object:
    """Gives up just before it would be killed, so as to log out."""
    from .redfish import serve
    from .redfish_session import LOGOUT_SECONDS

    def give_up(*_: object) -> None:
        raise _OutOfTime

    signal.signal(signal.SIGALRM, give_up)
    margin = min(LOGOUT_SECONDS, request["timeout"] / 4)
    signal.setitimer(signal.ITIMER_REAL, max(request["deadline"] - margin - time.monotonic(), 0.001))
    try:
        return serve(request)
    except _OutOfTime:
        return {"late": True}
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def main() -> None:
    """Answer with the result, or with `error`."""
    try:
        request = json.load(sys.stdin)
        answer = (_serve_redfish if request["redfish"] else _serve_ipmi)(request)
    except ImportError as error:
        answer = {"error": f"{sys.executable} lacks the Python package {error.name}; install it"}
    except Exception as error:
        answer = {"error": str(error) or repr(error)}
    print("\n" + to_json(answer), flush=True)
    os._exit(0)  # pyghmi's threads would hold up an ordinary exit.
