---
- name: Provide the volume
  vars:
    __storage_source: "{{ storage_device or storage_image }}"
    __storage_what: "{{ '/dev/disk/by-uuid/' ~ __storage_examined.stdout | trim if storage_device else storage_image }}"
    __storage_template: volume.mount.j2
    __storage_advice: "{{ 'to use it as it is, it must be BTRFS and storage_device unset' if __storage.mounted else 'empty it' }}"
  block:
    - name: Check that the kernel has BTRFS
      ansible.builtin.fail:
        msg: the kernel of this file server has no BTRFS; choose a host with Debian's or Ubuntu's kernel
      when: not __storage.kernel_has_btrfs

    - name: Examine
      ansible.builtin.import_tasks: examine.yml

    - name: Check the mount point
      ansible.builtin.import_tasks: mount_point.yml

    - name: Make the file system
      ansible.builtin.include_tasks: format.yml
      when: __storage_examined.stdout | trim == 'blank'

    - name: Mount
      ansible.builtin.import_tasks: mount.yml
