---
- name: Configure the command
  nodemend.hpc.file_set:
    files: "{{ __nodemend_client_files + ([__nodemend_completion_file] if __nodemend_systemd else []) }}"
  vars:
    __nodemend_client_files:
      - "{{ __nodemend_ca_file }}"
      - path: "{{ nodemend_client_config }}"
        content: "{{ [__nodemend_client_settings, nodemend_client_settings] | nodemend.hpc.config_text }}"
        mode: "0644"
    __nodemend_completion_file:
      path: "{{ __nodemend_completion }}"
      content: |
        eval "$(nodemend completion bash)"
      mode: "0644"
    __nodemend_client_settings:
      server: "{{ __nodemend_server_url }}"
      ca: "{{ __nodemend_ca_file.path }}"
      socket: "{{ nodemend_socket if __nodemend_duties else none }}"
      # Everyone can read this file.
      proxy: "{{ nodemend_proxy if nodemend_proxy and '@' not in nodemend_proxy else none }}"

- name: Prove that a user can sign in
  ansible.builtin.command:
    argv: ["{{ __nodemend_release.path }}/bin/nodemend", jobs]
  environment:
    NODEMEND_CONFIG: "{{ nodemend_client_config }}"
    NODEMEND_TOKEN: ""
  changed_when: false
  when: "'login' in __nodemend_duties"
