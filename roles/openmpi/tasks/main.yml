---
- name: Know the platform
  ansible.builtin.import_role:
    name: nodemend.hpc.packages
    tasks_from: facts.yml

- name: Install Open MPI
  ansible.builtin.include_tasks: "{{ 'source.yml' if openmpi_version | string | length > 0 else 'packages.yml' }}"
