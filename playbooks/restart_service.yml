---
# Restarts the systemd unit nodemend_service; by default the one in the fault, or else the agent, which harms no job.
- name: Restart a service
  hosts: all
  become: true
  gather_facts: false
  vars_files: [vars/repairs.yml]
  vars:
    __nodemend_unit: "{{ nodemend_service | default(__nodemend_facts.service | default('nodemend-agent')) }}"
  tasks:
    - name: Require the name of a service
      ansible.builtin.assert:
        that: __nodemend_unit is match('\w[\w:@.-]*\Z') and __nodemend_unit is not search('\.target$|^nodemend-jobs')
        fail_msg: "{{ __nodemend_unit }} is not a service that may be restarted."
        quiet: true

    - name: Forget its failures, which may bar another start  # noqa: command-instead-of-module
      ansible.builtin.command:
        argv: [systemctl, reset-failed, "{{ __nodemend_unit }}"]
      changed_when: false
      failed_when: false

    - name: Restart it
      ansible.builtin.systemd_service:
        name: "{{ __nodemend_unit }}"
        state: restarted
