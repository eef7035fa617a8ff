---
# Role slurm, on a cluster where Slurm schedules n1 and n2.
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/inventories/lab
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/tests/lab/slurm-inventory.yml
scenario:
  test_sequence: [prepare, converge, idempotence, verify]
