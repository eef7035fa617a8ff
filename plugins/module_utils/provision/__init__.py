"""What the roles do on a host, in few steps: every Ansible task costs a round trip and a Python start."""
