---
- name: Look at {{ storage_checkpoint_dir }}
  ansible.builtin.stat:
    path: "{{ storage_checkpoint_dir }}"
    follow: true
  register: __storage_images
  timeout: 60

- name: Refuse a directory for images that is not root's alone
  ansible.builtin.fail:
    msg: >-
      {{ storage_checkpoint_dir }} must be a directory of root's, with mode 0700, to which root can write from this host;
      {{ __problem }}
  when: __problem | length > 0
  vars:
    __found: "{{ __storage_images.stat }}"
    __problem: >-
      {{ 'there is none: make it on the shared file system, and mount that here' if not __found.isdir | default(false)
         else 'its owner is %s and its mode %s' % (__found.pw_name | default(__found.uid), __found.mode)
         if __found.uid != 0 or __found.mode[1:] != '700'
         else '' if __found.writeable else 'mount it here read-write, without squashing root' }}

- name: Mark it, so that a file system that is not mounted is not taken for an empty one
  ansible.builtin.copy:
    dest: "{{ storage_checkpoint_dir }}/{{ __storage_images_marker }}"
    content: "This directory holds the images of Nodemend's checkpoints.\n"
    mode: "0600"
  when: __storage_is_server

- name: Prove that it is the file server's
  ansible.builtin.wait_for:
    path: "{{ storage_checkpoint_dir }}/{{ __storage_images_marker }}"
    timeout: 65
    msg: "{{ storage_checkpoint_dir }} is not what {{ storage_server }} has there; mount the same file system on both"
  when: not __storage_is_server and not ansible_check_mode
