---
# Job storage, the checkpoint engine and Open MPI. A host that cannot have one of them still gets everything else:
# the problem is noted here, and checkpointing_report.yml raises it once the agent runs.
- name: Provide job storage
  when:
    - groups.nodemend_storage | default([]) | length > 0
    - nodemend_shared_storage | default(not nodemend_enrols | default(false) | bool) | bool
  block:
    - name: Apply the storage role
      ansible.builtin.include_role:
        name: nodemend.hpc.storage
        public: true

    - name: Tell the agent of the storage, and choose the engine
      ansible.builtin.set_fact:
        __nodemend_agent_from_storage:
          storage:
            root: "{{ storage_root }}"
            quota: "{{ storage_quota }}"
            user_quotas: "{{ storage_user_quotas }}"
            checkpoint_dir: "{{ storage_checkpoint_dir | regex_replace('/$') }}"
            subvolumes: "{{ storage_share != 'directory' }}"
        __nodemend_engine: >-
          {{ 'none' if 'nodemend_compute' not in group_names
             else nodemend_checkpoints.engine | default('blcr' if __kernel[:2] <= [3, 17] else 'criu') }}
      vars:
        __kernel: "{{ __nodemend_host.kernel | regex_findall('[0-9]+') | map('int') }}"
  rescue:
    # Going on would take the storage out of the configuration of an agent whose jobs use it.
    - name: Stop on a host that has had storage
      ansible.builtin.fail:
        msg: "{{ ansible_failed_result.msg }}"
      when: __storage_seen.stdout is undefined or __storage.marked or __storage.mounted and __storage.what | length > 0

    - name: Go on without storage
      ansible.builtin.set_fact:
        __nodemend_missing: "{{ __nodemend_missing | default({}) | combine({'job storage': ansible_failed_result.msg}) }}"

- name: Provide the engine
  when: __nodemend_engine | default('none') in ['criu', 'blcr']
  block:
    - name: Tell the agent of the engine, which it proves again at each start
      ansible.builtin.set_fact:
        __nodemend_agent_from_engine:
          checkpoints:
            engine: "{{ __nodemend_engine }}"

    - name: Apply the criu role
      ansible.builtin.include_role:
        name: nodemend.hpc.criu
      when: __nodemend_engine == 'criu'

    - name: Apply the blcr role
      ansible.builtin.include_role:
        name: nodemend.hpc.blcr
      when: __nodemend_engine == 'blcr'
  rescue:
    - name: Go on without the engine
      ansible.builtin.set_fact:
        __nodemend_missing: "{{ __nodemend_missing | default({}) | combine({__nodemend_engine: ansible_failed_result.msg}) }}"

- name: Provide what the engine app needs, which the criu role would
  ansible.builtin.include_role:
    name: nodemend.hpc.packages
  vars:
    packages_wanted: [e2fsprogs]
  when: __nodemend_engine | default('') == 'none' and 'nodemend_compute' in group_names

- name: Provide Open MPI
  when:
    - nodemend_openmpi | default(openmpi_version is defined) | bool
    - "'nodemend_compute' in group_names or 'nodemend_login' in group_names"
  block:
    - name: Apply the openmpi role
      ansible.builtin.include_role:
        name: nodemend.hpc.openmpi
  rescue:
    - name: Go on without Open MPI
      ansible.builtin.set_fact:
        __nodemend_missing: "{{ __nodemend_missing | default({}) | combine({'Open MPI': ansible_failed_result.msg}) }}"
