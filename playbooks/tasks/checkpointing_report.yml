---
- name: Report what this host goes without
  ansible.builtin.debug:
    msg: "{% for part, why in __nodemend_missing.items() %}Provisioned without {{ part }}: {{ why }}. {% endfor %}"
  # An engine that nobody asked for is no failure of the run.
  failed_when: __nodemend_missing | list != [__nodemend_engine | default('')] or nodemend_checkpoints.engine is defined
