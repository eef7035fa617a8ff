---
ansible_user: root
ansible_python_interpreter: /usr/bin/python3
# The configuration takes ssh into the lab's network. `lab up` closes the shared connections at this path.
ansible_ssh_args: >-
  -F /var/lib/nodemend-lab/ssh_config
  -o ControlMaster=auto -o ControlPersist=60s -o ControlPath=/var/lib/nodemend-lab/ssh-%n
  -o ServerAliveInterval=5
