---
# Reloads the kernel modules that the blcr role installed. CRIU has none. nodemend_force overrides the wait for jobs.
- name: Reload the checkpoint modules
  hosts: all
  become: true
  gather_facts: false
  vars_files: [vars/repairs.yml]
  vars:
    __nodemend_modules: "{{ (__nodemend_module_list.content | default('') | b64decode).split() }}"
  tasks:
    - name: Read which modules the host loads at boot
      ansible.builtin.slurp:
        src: /etc/modules-load.d/blcr.conf
      register: __nodemend_module_list
      failed_when: false

    - name: Say that there is nothing to reload
      ansible.builtin.debug:
        msg: This host has no checkpoint modules.
      when: not __nodemend_modules

    - name: Reload them
      when: __nodemend_modules | length > 0
      block:
        - name: Spare running jobs
          ansible.builtin.include_tasks: tasks/require_idle.yml
          when: not nodemend_force | default(false) | bool

        - name: Unload them, last first
          ansible.builtin.command:
            argv: [modprobe, --remove, "{{ item }}"]
            removes: /sys/module/{{ item }}
          loop: "{{ __nodemend_modules | reverse }}"

        - name: Load them in order
          ansible.builtin.command:
            argv: [modprobe, "{{ item }}"]
            creates: /sys/module/{{ item }}
          loop: "{{ __nodemend_modules }}"
