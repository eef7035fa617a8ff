---
- name: Provision the lab, with a repair of the site's own
  ansible.builtin.import_playbook: nodemend.hpc.site
  vars:
    nodemend_sweep_interval: 1s
    nodemend_repair_playbooks_dir: "{{ lookup('ansible.builtin.env', 'MOLECULE_PROJECT_DIRECTORY') }}/tests/story/playbooks"
    nodemend_repair_policy:
      delay: 0
      ladders:
        licence: [unlock_licence]
