---
nodemend_checks: {}
nodemend_checkpoints: {}
nodemend_labels: []
nodemend_observe: false
nodemend_scheduler: builtin
nodemend_operators_group: nodemend
nodemend_operators: []
nodemend_record_baseline: false
nodemend_enrols: false
nodemend_image_of: ""
nodemend_ssh_host_keys: []
nodemend_shared_storage: "{{ not nodemend_enrols | bool }}"
nodemend_repair_access: "{{ not nodemend_enrols | bool }}"
nodemend_repair_user: "{{ 'root' if hostvars[inventory_hostname].ansible_user | default('') == 'root' else 'nodemend-repair' }}"
nodemend_repair_vars: {}
nodemend_agent_settings: {}
