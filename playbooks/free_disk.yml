---
# Removes what ended jobs left, and then what the site's rules allow. Each rule holds options of the scratch module:
#   nodemend_purge: [{path: /tmp, older_than: 10d}, {path: /local, free: 20%, older_than: 1d}]
- name: Free disk space
  hosts: all
  become: true
  gather_facts: false
  vars_files: [vars/repairs.yml]
  tasks:
    - name: Remove what ended jobs left
      ansible.builtin.import_tasks: tasks/clean.yml

    - name: Apply the site's rules
      nodemend.hpc.scratch:
        path: "{{ item.path }}"
        older_than: "{{ item.older_than | default(omit) }}"
        free: "{{ item.free | default(omit) }}"
        ended: "{{ item.ended | default(omit) }}"
        job_directory: "{{ item.job_directory | default(omit) }}"
        exclude: "{{ item.exclude | default(omit) }}"
        agent_state_dir: "{{ __nodemend_repair_agent_state }}"
      vars:
        __nodemend_typos: "{{ item | list | difference(['path', 'older_than', 'free', 'ended', 'job_directory', 'exclude']) }}"
      when: not __nodemend_typos or undef(hint='nodemend_purge has the unknown key ' ~ __nodemend_typos[0])
      loop: "{{ nodemend_purge | default([]) }}"
      register: __nodemend_purged

    - name: Say what the rules freed
      ansible.builtin.debug:
        msg: "{{ __nodemend_purged.results | map(attribute='msg') or 'nodemend_purge has no rule, so nothing else may go.' }}"
