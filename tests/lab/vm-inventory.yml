---
# The virtual machine as a cluster of one host.
all:
  hosts:
    vm:
      ansible_user: root
      ansible_python_interpreter: /usr/bin/python3
      ansible_ssh_args: -F /var/lib/nodemend-lab/vm/ssh_config
      ansible_ssh_timeout: 120
      nodemend_authority_dir: /var/lib/nodemend-lab/vm/run/authority
      nodemend_cache_dir: /var/lib/nodemend-lab/cache
nodemend_server:
  hosts:
    vm:
nodemend_login:
  hosts:
    vm:
nodemend_compute:
  hosts:
    vm:
