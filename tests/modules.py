"""Runs a module of the collection as Ansible would on a host, without the second that Ansible takes to start."""

import json
import subprocess
import sys


def run_module(name, /, *, check_mode=False, env=None, **arguments):
    request = json.dumps({"ANSIBLE_MODULE_ARGS": {**arguments, "_ansible_check_mode": check_mode}}, default=str)
    command = [sys.executable, "-m", f"ansible_collections.nodemend.hpc.plugins.modules.{name}"]
    done = subprocess.run(command, input=request, text=True, capture_output=True, check=False, env=env)
    assert "Traceback" not in done.stderr, done.stderr
    result = json.loads(done.stdout)
    # In ansible-core 2.22 a module tells the controller what to mask, and the controller takes that out of the result.
    result.pop("_ansible_new_secrets", None)
    return result
