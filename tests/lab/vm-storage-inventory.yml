---
# Laid over vm-inventory.yml: the virtual machine is its own file server, on its spare disk.
nodemend_storage:
  hosts:
    vm:
      storage_device: /dev/vdb
      storage_share: existing
      # The machine is emulated.
      nodemend_server_settings: {heartbeat: {close_grace: 60}, checkpoints: {timeout: 300}}
