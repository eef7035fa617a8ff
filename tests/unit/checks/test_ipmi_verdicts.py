from ansible_collections.nodemend.hpc.plugins.module_utils.ipmi.readings import Sensor, judge, overheating


def test_a_reading_over_its_limit_is_critical_whatever_the_bmc_says():
    sensor = Sensor("32.1.0", "Inlet", "Temperature", 46, "°C", "ok", limits={"upper_critical": 40})
    assert judge(sensor) == ("critical", "Inlet is 46 °C, and its critical limit is 40")
    assert overheating(sensor)


def test_a_cold_room_is_no_overheating():
    sensor = Sensor("32.1.0", "Inlet", "Temperature", 2, "°C", limits={"lower_critical": 5, "upper_critical": 40})
    assert judge(sensor)[0] == "critical"
    assert not overheating(sensor)


def test_missing_and_zero_limits_judge_nothing_and_leave_the_bmcs_opinion():
    assert judge(Sensor("1", "Fan 8", "Fan", 0, "RPM", limits={"lower_critical": 0, "upper_critical": 0}))[0] == "ok"
    assert judge(Sensor("1", "Fan 8", "Fan", 90, "RPM", "critical", limits={"lower_warning": 100}))[0] == "critical"


def test_a_failed_spare_power_supply_only_warns():
    assert judge(Sensor("1", "PS2", "Power Supply", reported="critical", states=["Failed"])) == (
        "warning",
        "PS2: Failed",
    )
    assert judge(Sensor("2", "CPU1", "Processor", reported="critical", states=["IERR"]))[0] == "critical"
