---
# Gives a standalone Python to each host that has none for Ansible and the agent, as EL7 has not. Run it before site.yml.
# nodemend_python_tarball: an install_only archive of python-build-standalone, as a URL or a file on the controller.
# nodemend_python_sha256: its checksum.
- name: Provide Python
  hosts: nodemend_*
  gather_facts: false
  become: true
  tasks:
    - name: Look for Python 3.9 or later
      ansible.builtin.raw: >-
        PATH=$PATH:/usr/local/bin; for python in python3 python3.9 python3.10 python3.11 python3.12 python3.13;
        do $python -c 'import sys; sys.exit(sys.version_info < (3, 9))' 2>/dev/null && exit 0; done; exit 3
      register: __nodemend_python
      check_mode: false
      changed_when: __nodemend_python.rc == 3
      failed_when: __nodemend_python.rc not in [0, 3]

    - name: Install it
      when: __nodemend_python.rc == 3 and not ansible_check_mode
      vars:
        __nodemend_installer: "{{ __source_build_cache }}/{{ __source_build_sum }}.installer"
        source_build_tarball: "{{ nodemend_python_tarball }}"
        source_build_sha256: "{{ nodemend_python_sha256 }}"
      block:
        - name: Ask for the archive
          ansible.builtin.fail:
            msg: this host has no Python 3.9; set nodemend_python_tarball and nodemend_python_sha256 (docs/blcr-openmpi.md)
          when: nodemend_python_tarball is undefined or nodemend_python_sha256 is undefined

        - name: Get the archive
          ansible.builtin.include_role:
            name: nodemend.hpc.source_build
            tasks_from: tarball.yml
            public: true

        # Only `script` can take a file to a host that has no Python.
        - name: Join the script and the archive
          ansible.builtin.shell:
            cmd: >-
              cat {{ [playbook_dir ~ '/files/install_python.sh', __source_build_source] | map('quote') | join(' ') }}
              > {{ __nodemend_installer | quote }}
          changed_when: false
          throttle: 1
          delegate_to: localhost
          become: false

        - name: Unpack it in /opt/nodemend-python
          ansible.builtin.script:
            cmd: "{{ __nodemend_installer | quote }}"
            executable: /bin/sh
