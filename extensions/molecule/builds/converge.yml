---
- name: Build on one node and copy to another
  hosts: n1,n2
  gather_facts: false
  vars:
    ansible_pipelining: true
    scratch: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}"
    source_build_cache: "{{ scratch }}/cache"
  pre_tasks:
    - name: Pack the double, the same way each time # noqa: run-once[task] command-instead-of-module
      ansible.builtin.shell:
        cmd: tar --create --sort=name --file {{ scratch | quote }}/source.tar openmpi_double && sha256sum {{ scratch | quote }}/source.tar
        chdir: "{{ lookup('ansible.builtin.env', 'MOLECULE_PROJECT_DIRECTORY') }}/tests/lab/builds"
      register: packed
      changed_when: false
      delegate_to: localhost
      run_once: true
  roles:
    - role: nodemend.hpc.openmpi
      openmpi_version: 5.0.7
      openmpi_tarball: "{{ scratch }}/source.tar"
      openmpi_sha256: "{{ packed.stdout.split()[0] }}"
      openmpi_tools: []
      openmpi_libraries: []
  post_tasks:
    - name: Empty the cache, so that the next run of this scenario builds too # noqa: run-once[task]
      ansible.builtin.file:
        path: "{{ source_build_cache }}"
        state: absent
      delegate_to: localhost
      run_once: true
