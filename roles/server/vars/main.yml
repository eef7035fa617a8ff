---
__nodemend_server_state: "{{ nodemend_state_dir }}/server"
__nodemend_server_settings:
  address: "{{ nodemend_listen }}"
  port: "{{ nodemend_port | int }}"
  certificate: "{{ nodemend_config_dir }}/server.pem"
  private_key: "{{ nodemend_config_dir }}/server.pem"
  state_dir: "{{ __nodemend_server_state }}"
  queues: "{{ nodemend_queues }}"
  repairs: "{{ nodemend_repair_policy or none }}"
  notify: "{{ nodemend_notify or none }}"
__nodemend_server_text: "{{ [__nodemend_server_settings, nodemend_server_settings] | nodemend.hpc.config_text }}"

__nodemend_runner_settings:
  server: "{{ 'https://127.0.0.1:' ~ nodemend_port if nodemend_listen == '0.0.0.0' else __nodemend_server_url }}"
  ca: "{{ __nodemend_ca_file.path }}"
  credential: "{{ nodemend_config_dir }}/runner.credential"
  state_dir: "{{ nodemend_state_dir }}/runner"
  inventory: "{{ nodemend_config_dir }}/runner/inventory"
  playbooks_dir: "{{ nodemend_config_dir }}/playbooks"
  policy: "{{ nodemend_repair_policy }}"
