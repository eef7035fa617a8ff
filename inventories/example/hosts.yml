---
# Copy this directory and put your own hosts in it. The first three groups are all that a cluster needs.
nodemend_server:
  hosts:
    head:
# Where users log in and submit.
nodemend_login:
  hosts:
    head:
    login[1:2]:
nodemend_compute:
  children:
    cpu:
      hosts:
        node[01:16]:
    gpu:
      hosts:
        gpu[1:2]:
# The file server that keeps checkpointed jobs on BTRFS. Leave it out to do without checkpoints.
nodemend_storage:
  hosts:
    files:
