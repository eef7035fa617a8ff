"""The BMC's check and modules over Redfish, against the emulator of sushy-tools on loopback."""

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from ansible_collections.nodemend.hpc.plugins.module_utils.ipmi.bmc import Bmc

from tests.checking import check, host, look
from tests.modules import run_module
from tests.power import assert_power_is_switched
from tests.redfish_bmc import SYSTEM, RedfishBmc

CHASSIS = "/redfish/v1/Chassis/15693887-7984-9484-3272-842188918912"
LOG = f"{SYSTEM}/LogServices/SEL"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with RedfishBmc(tmp_path_factory.mktemp("bmc")) as bmc:
        yield bmc


@pytest.fixture
def bmc(running):
    running.order()
    yield running
    assert running.open_sessions() == 0


def to(path):
    return {"@odata.id": path}


def with_log(*entries):
    """In pages of two."""
    pages = {
        f"{LOG}/Entries" + f"?$skip={skip}" * bool(skip): {
            "Members@odata.count": len(entries),
            "Members": [{"Id": str(n), **entry} for n, entry in enumerate(entries)][skip : skip + 2],
            "Members@odata.nextLink": f"{LOG}/Entries?$skip={skip + 2}" if skip + 2 < len(entries) else None,
        }
        for skip in range(0, len(entries), 2)
    }
    return pages | {
        SYSTEM: {"LogServices": to(f"{SYSTEM}/LogServices")},
        f"{SYSTEM}/LogServices": {"Members": [to(LOG)]},
        LOG: {"Id": "SEL", "Entries": to(f"{LOG}/Entries")},
    }


@pytest.mark.parametrize("orders", [{}, {"sessions": False}, {"busy": True}, {"slow": {"/": 0.2}}])
def test_the_module_reads_the_emulators_sensors(bmc, orders):
    bmc.order(**orders)
    read = run_module("ipmi_info", **bmc.login())
    assert (read["health"], read["power"]) == ("ok", "on")
    assert [(each["value"], each["units"]) for each in read["sensors"]] == [
        (41, "°C"),
        (25, "°C"),
        (2100, "RPM"),
        (2050, "RPM"),
    ]
    assert read["sensors"][0]["limits"] == {"upper_warning": 42, "upper_critical": 45, "upper_fatal": 48}


def test_the_power_is_switched_and_read_back(bmc):
    assert_power_is_switched(bmc)


def test_a_host_that_is_only_powering_off_is_not_fenced(bmc):
    reset = {"#ComputerSystem.Reset": {"target": "/redfish/v1/ignored"}}
    bmc.order(resources={SYSTEM: {"PowerState": "PoweringOff", "Actions": reset}, "/redfish/v1/ignored": {}})
    assert "did not read back off in 5" in run_module("ipmi_power", **bmc.login(), state="off", timeout="5s")["msg"]


def test_one_of_several_systems_must_be_named(bmc):
    bmc.order(resources={"/redfish/v1/Systems": {"Members": [to(SYSTEM), to("/redfish/v1/Systems/2")]}})
    with pytest.raises(NodemendError, match="it has 2 systems; end the address with"):
        Bmc(**bmc.login()).power(60, "off")
    assert Bmc(**bmc.login() | {"address": bmc.login()["address"] + SYSTEM}).power(60) == "on"


def test_a_certificate_is_pinned_or_signed_and_otherwise_nothing_is_sent(bmc, tmp_path):
    stranger, before = RedfishBmc(tmp_path), bmc.requests()
    own = bmc.fingerprint.partition("=")[2].replace(":", "").lower()
    for trust in ({}, {"fingerprint": stranger.fingerprint}, {"ca_file": str(stranger.certificate)}):
        with pytest.raises(NodemendError, match=f"its certificate is not .* set fingerprint to {own}"):
            Bmc(**bmc.login() | {"fingerprint": None} | trust).power(60)
    assert bmc.requests() == before
    assert Bmc(**bmc.login() | {"fingerprint": None, "ca_file": str(bmc.certificate)}).power(60) == "on"


@pytest.mark.parametrize("sessions", [True, False])
def test_a_wrong_password_is_named(bmc, sessions):
    bmc.order(sessions=sessions)
    with pytest.raises(NodemendError, match="refuses the user or the password"):
        Bmc(**bmc.login() | {"password": "wrong"}).power(60)


def test_a_bmc_that_hangs_is_left_at_the_deadline_with_no_session_open(bmc):
    bmc.order(slow={"Thermal": 60})
    with pytest.raises(TimeoutError, match="gave no answer in 6"):
        Bmc(**bmc.login()).read(6)


def test_a_messy_bmc_is_judged_by_its_readings(bmc):
    hot = {"Name": "Inlet", "ReadingCelsius": 46, "UpperThresholdCritical": 40, "Status": {"Health": "OK"}}
    absent = {"Name": "Fan 8", "Reading": 0, "LowerThresholdCritical": 500, "Status": {"State": "Absent"}}
    power = {"PowerControl": [{"PowerConsumedWatts": 540}], "PowerSupplies": [{"Status": {"Health": "Critical"}}]}
    thermal = {"Temperatures": [hot, {"Name": "Empty", "ReadingCelsius": None, "Status": None}], "Fans": [absent]}
    bmc.order(resources={f"{CHASSIS}/Thermal": thermal, CHASSIS: {"Power": to("/power")}, "/power": power})
    outcome = check("ipmi", **bmc.settings()).run(host())
    assert (outcome.status, outcome.message) == ("fail", "Inlet is 46 °C, and its critical limit is 40")
    assert outcome.measurements == {"Inlet_celsius": 46, "power_watts": 540}


def test_a_newer_bmc_has_a_resource_for_each_sensor(bmc):
    fan = {
        "Name": "Fan 1",
        "ReadingType": "Rotational",
        "Reading": 900,
        "Thresholds": {"LowerCaution": {"Reading": 1000}},
    }
    newer = {CHASSIS: {"Thermal": None, "Sensors": to("/sensors")}, "/sensors": {"Members": [to("/fan")]}, "/fan": fan}
    bmc.order(resources=newer)
    assert look("ipmi", **bmc.settings()) == ("warn", "Fan 1 is 900 RPM, and its warning limit is 1000")


def test_each_new_error_of_memory_or_a_processor_in_the_log_holds_the_node(bmc, tmp_path):
    memory = {"SensorType": "Memory", "Severity": "Critical", "Message": "Uncorrectable ECC", "EntryCode": "Assert"}
    heat = {"Severity": "Critical", "Message": "CPU 1 temperature is above its limit."}
    processor = {"Severity": "Critical", "MessageId": "CPU0000", "Message": "CPU 2 has an internal error."}
    ipmi, node = check("ipmi", **bmc.settings()), host(state_dir=tmp_path)
    seen = []
    for count in (1, 2, 3, 4):
        bmc.order(resources=with_log(*[memory, heat, memory, processor][:count]))
        seen.append(ipmi.run(node))
    assert [outcome.held for outcome in seen] == [False, False, True, True]
    assert seen[-1].message == "the BMC logged Memory: Uncorrectable ECC; then Processor: CPU 2 has an internal error."
    ipmi.clear(node)
    assert ipmi.run(node).status == "pass"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"address": "http://127.0.0.1"}, "like https://n1-bmc"),
        ({"address": "https://admin:secret@127.0.0.1"}, "no user or password in it"),
        ({"address": "https://127.0.0.1", "port": 8443}, "https://n1-bmc:8443"),
        ({"address": "https://127.0.0.1", "fingerprint": "ab:cd"}, "64 hexadecimal digits"),
        ({"address": "127.0.0.1", "fingerprint": "a" * 64}, "are for Redfish"),
    ],
)
def test_wrong_settings_are_refused(settings, words):
    with pytest.raises(NodemendError, match=words):
        check("ipmi", user="a", password_file="/p", **settings)
