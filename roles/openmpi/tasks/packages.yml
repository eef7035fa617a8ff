---
- name: Install the distribution's Open MPI
  ansible.builtin.include_role:
    name: nodemend.hpc.packages
  vars:
    packages_wanted: "{{ __openmpi_packages }}"

# Last on PATH, so that any MPI that a user has loaded comes first.
- name: Put mpirun on PATH
  ansible.builtin.copy:
    dest: /etc/profile.d/nodemend-openmpi.sh
    content: |
      PATH=$PATH:{{ __openmpi_platform.off_path }}
    mode: "0644"
  when: __openmpi_platform.off_path | length > 0
