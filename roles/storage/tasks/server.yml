---
- name: Make and mount a file system
  ansible.builtin.include_tasks: volume.yml
  when: __storage_own_volume

- name: Use the BTRFS that is there
  nodemend.hpc.btrfs_subvolume:
    path: "{{ storage_root }}"
    mode: "0755"
  when: not __storage_own_volume and not __storage.exists and storage_share != 'directory'

- name: Make the directory on the site's file system
  ansible.builtin.file:
    path: "{{ storage_root }}"
    state: directory
    owner: root
    mode: "0755"
  when: storage_share == 'directory' and __storage.empty

- name: Refuse to export somebody's files
  ansible.builtin.fail:
    msg: "{{ storage_root }} holds files that are not job storage; empty it, or choose another storage_root"
  when: not __storage_own_volume and not __storage.empty

- name: Mark it, so that other hosts can tell that they see it
  ansible.builtin.copy:
    dest: "{{ storage_root }}/{{ __storage_marker }}"
    content: "This directory is Nodemend's job storage.\n"
    mode: "0644"
  when: not __storage.marked
