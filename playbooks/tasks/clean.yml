---
- name: End the processes of ended jobs
  nodemend.hpc.orphans:
    agent_state_dir: "{{ __nodemend_repair_agent_state }}"
  register: __nodemend_orphans
  # Files can go even if a process will not; whether the node is well is for its checks to say.
  failed_when: __nodemend_orphans.survivors is not defined

- name: Remove the scratch directories of ended jobs
  nodemend.hpc.scratch:
    path: "{{ __nodemend_repair_scratch }}"
    ended: true
    agent_state_dir: "{{ __nodemend_repair_agent_state }}"
  register: __nodemend_scratch
  failed_when: __nodemend_scratch is failed and 'No such file' not in __nodemend_scratch.msg

- name: Say what was cleaned
  ansible.builtin.debug:
    msg: ["{{ __nodemend_orphans.msg }}", "{{ __nodemend_scratch.msg }}"]
