"""Real hosts on one machine: systemd containers (the lab) and a virtual machine. See docs/testing.md."""
