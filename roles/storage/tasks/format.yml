---
- name: Install mkfs.btrfs
  ansible.builtin.include_role:
    name: nodemend.hpc.packages
  vars:
    packages_wanted: [btrfs-progs]

- name: Make the image
  ansible.builtin.script:
    cmd: make-image.sh {{ storage_image }} {{ __storage_size }} {{ __storage_label }}
    executable: /bin/sh
    creates: "{{ storage_image }}"
  register: __storage_made
  failed_when: false
  when: not storage_device

- name: Say why the image was not made
  ansible.builtin.fail:
    msg: "{{ __storage_made.stdout | trim }}"
  when: __storage_made.rc | default(0) != 0

# Without --force, mkfs.btrfs is a second guard: it refuses a signature, and a device that is in use.
- name: Format {{ storage_device }}
  ansible.builtin.command:
    argv: [mkfs.btrfs, --label, "{{ __storage_label }}", "{{ storage_device }}"]
  changed_when: true
  when: storage_device | length > 0

- name: Learn its UUID
  ansible.builtin.import_tasks: examine.yml
