---
# The hosts that `tests/lab/lab up` boots.
nodemend_server:
  hosts:
    head:
nodemend_login:
  hosts:
    head:
nodemend_storage:
  hosts:
    head:
nodemend_compute:
  hosts:
    n[1:3]:
