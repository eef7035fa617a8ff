---
# Shared by all scenarios. They run on the hosts that `tests/lab/lab up` has booted.
# A prerun would install a copy of the collection, which then shadows this one.
prerun: false
dependency:
  enabled: false
ansible:
  cfg:
    defaults:
      forks: 20
      display_skipped_hosts: false
      callback_result_format: yaml
  env:
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/.dev
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/inventories/lab
