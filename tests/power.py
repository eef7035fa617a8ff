"""What `ipmi_power` must do over either protocol."""

import json

from tests.modules import run_module


def assert_power_is_switched(bmc):
    steps = [("off", True), ("off", False), ("off", False), ("cycled", False)]
    results = [run_module("ipmi_power", **bmc.login(), state=state, check_mode=dry) for state, dry in steps]
    assert [(each["changed"], each["power"]) for each in results] == [
        (True, "on"),
        (True, "off"),
        (False, "off"),
        (True, "on"),
    ]
    assert bmc.password not in json.dumps(results)
