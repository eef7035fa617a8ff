---
# Two servers on PostgreSQL, on the hosts of `tests/lab/lab up --nodes 2 --standby`. The cluster begins on SQLite.
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/tests/lab/standby/inventory
scenario:
  # Molecule skips `prepare` if an earlier run got through it, even on other hosts. `destroy` makes it forget.
  test_sequence: [destroy, prepare, converge, idempotence, verify]
