---
# Role slurm, on a cluster where Slurm schedules n1 and n2.
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/inventories/lab
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/tests/lab/slurm-inventory.yml
scenario:
  # Molecule skips `prepare` if an earlier run got through it, even on other hosts. `destroy` makes it forget.
  test_sequence: [destroy, prepare, converge, idempotence, verify]
