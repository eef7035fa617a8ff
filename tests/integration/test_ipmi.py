"""The IPMI check and module against ipmi_sim, over loopback."""

import signal

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError

from tests.checking import check, host, look
from tests.simulated_bmc import FAN, SENSORS, TEMPERATURE, SimulatedBmc, SimulatedSensor

MEMORY, THRESHOLD, SPECIFIC = 0x0C, 1, 0x6F
LOWER_CRITICAL_GOING_LOW, UNCORRECTABLE = 2, 1


def test_a_messy_bmc_is_judged_by_its_readings(tmp_path):
    """It says ok above a critical limit, has an old fan alarm in its log, repeats a name, and lacks limits."""
    sensors = (
        SimulatedSensor("Temp", TEMPERATURE, 30),
        SimulatedSensor("Fan", FAN, 5000, (None, None, None, None, 1000, None), step=100),
        SimulatedSensor("Temp", TEMPERATURE, 46, (None, 90, None, None, None, None)),
    )
    with SimulatedBmc(tmp_path, sensors) as bmc:
        bmc.log_event(FAN[0], 2, THRESHOLD, LOWER_CRITICAL_GOING_LOW)
        bmc.tell("sensor_set_threshold 0x20 0 3 settable 010000 0 40 0 0 0 0")
        bmc.tell("sensor_set_bit 0x20 0 3 4 0 0")
        readings = bmc.client().read(60)
        assert [sensor.reported for sensor in readings.sensors] == ["ok"] * 3
        assert (readings.events[0].name, readings.events[0].severity) == ("Fan", "critical")
        outcome = check("ipmi", **bmc.settings()).run(host())
    assert (outcome.status, outcome.message) == ("fail", "Temp #32.3.0 is 46 °C, and its critical limit is 40")
    assert outcome.measurements == {"Temp #32.1.0_celsius": 30, "Fan_rpm": 5000, "Temp #32.3.0_celsius": 46}


def test_only_a_new_memory_error_in_the_log_holds_the_node(tmp_path):
    with SimulatedBmc(tmp_path / "bmc") as bmc:
        node = host(state_dir=tmp_path)
        bmc.log_event(MEMORY, 40, SPECIFIC, UNCORRECTABLE)
        assert look("ipmi", node, **bmc.settings()) == ("pass", f"{len(SENSORS)} sensors are within their limits")
        bmc.log_event(MEMORY, 41, SPECIFIC, UNCORRECTABLE)
        ipmi = check("ipmi", **bmc.settings())
        outcome = ipmi.run(node)
        assert (outcome.held, outcome.message) == (True, "the BMC logged Sensor 32.41.0: Uncorrectable error")
        ipmi.clear(node)
        assert look("ipmi", node, **bmc.settings())[0] == "pass"


def test_a_wrong_password_and_a_silent_bmc_are_errors_within_the_deadline(tmp_path):
    with SimulatedBmc(tmp_path) as bmc:
        with pytest.raises(NodemendError, match="Incorrect password"):
            bmc.client(password="wrong").read(60)
        bmc.process.send_signal(signal.SIGSTOP)
        with pytest.raises(TimeoutError, match="gave no answer"):
            bmc.client().read(0.5)
