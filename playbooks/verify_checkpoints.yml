---
# Proves on a provisioned cluster that a serial job and an MPI job on two nodes survive a checkpoint and a restart.
# nodemend_verify_user: whose jobs they are; their home must be shared. nodemend_verify_engine: blcr or criu.
- name: Verify checkpoints
  hosts: nodemend_login[0]
  gather_facts: false
  become: true
  tasks:
    - name: Ask for a user and an engine
      ansible.builtin.fail:
        msg: add -e nodemend_verify_user=NAME -e nodemend_verify_engine=blcr (or criu)
      when: nodemend_verify_user is undefined or nodemend_verify_engine | default('') not in ['blcr', 'criu']

    - name: Run, checkpoint, end and restart the jobs
      ansible.builtin.script:
        cmd: files/verify_checkpoints.py {{ [nodemend_verify_user, nodemend_verify_engine, __path] | map('quote') | join(' ') }}
        executable: "{{ nodemend_install_dir | default('/opt/nodemend') }}/current/bin/python"
      vars:
        __mpi: "{{ openmpi_prefix | default('/opt/openmpi/' ~ openmpi_version) if openmpi_version is defined else '/usr/lib64/openmpi' }}"
        __path: "{{ __mpi }}/bin:{{ nodemend_bin_dir | default('/usr/local/bin') }}:/usr/bin:/bin"
      register: __nodemend_verified
      changed_when: false
      failed_when: false

    - name: Give the result
      ansible.builtin.debug:
        msg: "{{ __nodemend_verified.stdout_lines | select }}"
      failed_when: __nodemend_verified.rc != 0
