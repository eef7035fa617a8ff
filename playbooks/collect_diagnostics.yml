---
# Prints the state of a node before a reboot wipes it. With nodemend_diagnostics_dir it is also saved there, as NODE.txt.
- name: Collect diagnostics
  hosts: all
  become: true
  gather_facts: false
  vars_files: [vars/repairs.yml]
  tasks:
    - name: Look at the node
      ansible.builtin.command:
        argv: [sh, -c, "{{ lookup('ansible.builtin.file', 'files/diagnostics.sh') }}"]
      check_mode: false
      changed_when: false
      register: __nodemend_diagnostics

    - name: Show what was seen
      ansible.builtin.debug:
        var: __nodemend_diagnostics.stdout_lines

    - name: Save it on the controller
      ansible.builtin.copy:
        content: "{{ __nodemend_diagnostics.stdout }}\n"
        dest: "{{ nodemend_diagnostics_dir }}/{{ inventory_hostname }}.txt"
        mode: "0600"
      delegate_to: localhost
      become: false
      when: nodemend_diagnostics_dir is defined
