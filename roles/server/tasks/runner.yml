---
- name: Admit the runner
  ansible.builtin.include_role:
    name: nodemend.hpc.common
    tasks_from: admit
  vars:
    __nodemend_caller:
      daemon: runner
      name: "@runner{{ '.' ~ inventory_hostname if nodemend_database else '' }}"
      duties: [runner]
      owner: "{{ __nodemend_runner_user }}"

- name: Copy the site's own playbooks
  ansible.builtin.copy:
    src: "{{ nodemend_repair_playbooks_dir | expanduser | realpath }}/"
    dest: "{{ __nodemend_runner_settings.playbooks_dir }}/"
    group: "{{ __nodemend_runner_user or omit }}"
    mode: u=rwX,g=rX,o=
    directory_mode: "0750"
  when: nodemend_repair_playbooks_dir != ''

- name: Run the runner
  nodemend.hpc.daemon:
    name: runner
    release: "{{ __nodemend_release.path }}"
    state_dir: "{{ nodemend_state_dir }}"
    files:
      - {path: "{{ __nodemend_runner_settings.state_dir }}", mode: "0700", owner: "{{ __nodemend_runner_user }}"}
      - {path: "{{ nodemend_config_dir }}/runner", mode: "0750", group: "{{ __nodemend_runner_user }}"}
      - {path: "{{ __nodemend_runner_settings.inventory }}", mode: "0750", group: "{{ __nodemend_runner_user }}"}
      - {path: "{{ __nodemend_runner_settings.playbooks_dir }}", mode: "0750", group: "{{ __nodemend_runner_user }}"}
    config:
      path: "{{ nodemend_config_dir }}/runner.yml"
      content: "{{ [__nodemend_runner_settings] | nodemend.hpc.config_text }}"
      mode: "0640"
      group: "{{ __nodemend_runner_user }}"
    watch: ["{{ __nodemend_ca_file.path }}"]
    unit: "{{ lookup('ansible.builtin.template', 'nodemend-runner.service.j2') if __nodemend_systemd else omit }}"

- name: Give the runner its SSH key
  ansible.builtin.shell:
    cmd: >-
      rm -f key.next key.next.pub && ssh-keygen -q -t ecdsa -N '' -C nodemend-runner -f key.next &&
      chown nodemend-runner key.next && mv key.next key && mv key.next.pub key.pub
    chdir: "{{ omit if ansible_check_mode else nodemend_config_dir ~ '/runner' }}"
    creates: "{{ omit if __nodemend_rotate | default(false) else nodemend_config_dir ~ '/runner/key.pub' }}"
  when: __nodemend_systemd
