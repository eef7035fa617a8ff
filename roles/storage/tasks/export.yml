---
- name: Know the platform
  ansible.builtin.import_role:
    name: nodemend.hpc.packages
    tasks_from: facts.yml

- name: Install the NFS server
  ansible.builtin.include_role:
    name: nodemend.hpc.packages
  vars:
    packages_wanted: "{{ __storage_packages[ansible_facts.os_family].server }}"

- name: Make the directory of exports
  ansible.builtin.file:
    path: /etc/exports.d
    state: directory
    mode: "0755"

- name: Describe the export
  ansible.builtin.template:
    src: exports.j2
    dest: /etc/exports.d/nodemend.exports
    mode: "0644"
  register: __storage_exports

- name: Serve
  when: not (ansible_check_mode and __storage_exports is changed)
  block:
    - name: Start the NFS server, now and at boot
      ansible.builtin.systemd_service:
        name: nfs-server
        state: started
        enabled: true

    # Also when the file is unchanged: an earlier run may have stopped between writing and loading it.
    # One name that does not resolve must not stop the export to the others. That host will fail to mount, and say so.
    - name: Load the exports
      ansible.builtin.command:
        argv: [exportfs, -r]
      register: __storage_loaded
      changed_when: __storage_exports is changed
      failed_when: __storage_loaded.rc != 0 and 'Failed to resolve' not in __storage_loaded.stderr
