import re
import subprocess
import sys

from tests.lab.harness.system import CHECKOUT


def test_the_demo_tells_its_story():
    done = subprocess.run([sys.executable, "tests/demo.py"], cwd=CHECKOUT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.findall(r"(?m)^(\d)\. ", done.stdout) == list("12345")
    assert "To try it by hand" in done.stdout
