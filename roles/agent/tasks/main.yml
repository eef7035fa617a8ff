---
- name: Admit the host
  ansible.builtin.include_role:
    name: nodemend.hpc.common
    tasks_from: admit
  vars:
    __nodemend_caller: {daemon: agent, name: "{{ inventory_hostname }}", duties: "{{ __nodemend_duties }}", owner: ""}
  when: not __nodemend_is_image

- name: Leave an image without a credential
  nodemend.hpc.file_set:
    files:
      - {path: "{{ __nodemend_agent_settings.credential }}", content: "", mode: "0600"}
  when: __nodemend_is_image

- name: Prove that the host reaches the server
  nodemend.hpc.connection_info:
    server: "{{ __nodemend_server_url }}"
    authority: "{{ __nodemend_authority.certificate }}"
    credential: "{{ nodemend_config_dir }}/agent.credential"
    proxy: "{{ nodemend_proxy or omit }}"
  when: not (ansible_check_mode or __nodemend_is_image)

- name: Prepare a compute node
  ansible.builtin.include_tasks: compute.yml
  when: __nodemend_computes

- name: Prepare a login host
  ansible.builtin.include_tasks: operators.yml
  when: "'login' in __nodemend_duties and __nodemend_systemd"

- name: Run the agent
  nodemend.hpc.daemon:
    name: agent
    release: "{{ __nodemend_release.path }}"
    state_dir: "{{ nodemend_state_dir }}"
    files: >-
      {{ __nodemend_agent_files + (__nodemend_compute_files if __nodemend_computes else [])
         + (__nodemend_jobs_files if __nodemend_jobs_unit else []) + (__nodemend_pam_files if __nodemend_pam else []) }}
    config:
      path: "{{ nodemend_config_dir }}/agent.yml"
      # A proxy's password stays out of diffs.
      content: "{{ omit if '@' in nodemend_proxy else __nodemend_agent_text }}"
      secret: "{{ __nodemend_agent_text if '@' in nodemend_proxy else omit }}"
      mode: "0600"
    unit: "{{ lookup('ansible.builtin.template', 'nodemend-agent.service.j2') if __nodemend_systemd else omit }}"

- name: Prepare an image for stateless nodes
  ansible.builtin.include_tasks: stateless.yml
  when: __nodemend_stateless | length > 0

- name: Let the repair runner in
  ansible.builtin.include_tasks: repair_access.yml
  when: __nodemend_computes and nodemend_repair_access | bool

- name: Take back a key that the runner had before
  ansible.builtin.lineinfile:
    path: "~{{ nodemend_repair_user }}/.ssh/authorized_keys"
    regexp: " nodemend-runner$"
    state: absent
  when: __nodemend_systemd and not (__nodemend_computes and nodemend_repair_access | bool)
