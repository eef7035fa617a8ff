"""Runs a module of the collection as Ansible would on a host, without the second that Ansible takes to start."""

import json
import subprocess
import sys


def run_module(name, /, *, check_mode=False, env=None, **arguments):
    request = json.dumps({"ANSIBLE_MODULE_ARGS": {**arguments, "_ansible_check_mode": check_mode}}, default=str)
    command = [sys.executable, "-m", f"ansible_collections.nodemend.hpc.plugins.modules.{name}"]
    done = subprocess.run(command, input=request, text=True, capture_output=True, check=False, env=env)
    assert "Traceback" not in done.stderr, done.stderr
    return json.loads(done.stdout)
