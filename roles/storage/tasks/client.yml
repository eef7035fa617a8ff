---
- name: Mount the file server's export
  vars:
    __storage_source: "{{ __storage_export }}"
    __storage_what: "{{ __storage_export }}"
    __storage_template: share.mount.j2
    __storage_advice: "{{ 'if it is the job storage, set storage_share: existing' if __storage.mounted else 'empty it' }}"
  block:
    - name: Check the mount point
      ansible.builtin.import_tasks: mount_point.yml

    - name: Know the platform
      ansible.builtin.import_role:
        name: nodemend.hpc.packages
        tasks_from: facts.yml

    - name: Install the NFS client
      ansible.builtin.include_role:
        name: nodemend.hpc.packages
      vars:
        packages_wanted: "{{ __storage_packages[ansible_facts.os_family].client }}"

    - name: Reach the file server
      ansible.builtin.wait_for:
        host: "{{ __storage_server_address }}"
        port: 2049
        timeout: 10
        msg: >-
          nothing answers at {{ __storage_server_address }}, TCP port 2049; check that the role ran on
          {{ storage_server }}, any firewall on the way, and its storage_address
      when: not __storage.mounted and not ansible_check_mode

    - name: Mount
      ansible.builtin.import_tasks: mount.yml
