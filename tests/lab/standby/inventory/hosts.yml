---
# The hosts that `tests/lab/lab up --nodes 2 --standby` boots.
all:
  hosts:
    db:
  vars:
    nodemend_database: postgresql://nodemend@db/nodemend
    nodemend_database_password: only-in-the-lab
    nodemend_database_ca: /var/lib/nodemend-lab/disk/live/controller/db.crt
    nodemend_shared_dir: /shared
    storage_share: existing
nodemend_server:
  hosts:
    s[1:2]:
nodemend_login:
  hosts:
    head:
nodemend_storage:
  hosts:
    head:
nodemend_compute:
  hosts:
    n[1:2]:
