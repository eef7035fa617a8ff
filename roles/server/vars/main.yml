---
__nodemend_server_state: "{{ nodemend_state_dir }}/server"
__nodemend_server_dirs: "{{ [__nodemend_server_state, __nodemend_server_settings.shared_dir] | select | join(' ') }}"
__nodemend_server_settings:
  address: "{{ nodemend_listen }}"
  port: "{{ nodemend_port | int }}"
  certificate: "{{ nodemend_config_dir }}/server.pem"
  private_key: "{{ nodemend_config_dir }}/server.pem"
  state_dir: "{{ __nodemend_server_state }}"
  url: "{{ __nodemend_server_urls[__nodemend_servers.index(inventory_hostname)] if nodemend_database else none }}"
  database: "{{ __nodemend_database_settings if nodemend_database else none }}"
  shared_dir: "{{ __nodemend_shared_dir if nodemend_database and nodemend_shared_dir else none }}"
  queues: "{{ nodemend_queues }}"
  repairs: "{{ nodemend_repair_policy or none }}"
  notify: "{{ nodemend_notify or none }}"
__nodemend_database_settings:
  url: "{{ nodemend_database }}"
  password_file: "{{ nodemend_config_dir }}/database.password"
  ca: "{{ nodemend_config_dir ~ '/database.crt' if nodemend_database_ca else none }}"
__nodemend_database_files:
  - {path: "{{ __nodemend_database_settings.password_file }}", secret: "{{ nodemend_database_password }}\n", mode: "0600", owner: "{{ __nodemend_server_user }}"}
  - path: "{{ nodemend_config_dir }}/database.crt"
    content: "{{ lookup('ansible.builtin.file', nodemend_database_ca | expanduser | realpath) if nodemend_database_ca else '' }}"
    mode: "0644"
__nodemend_server_text: "{{ [__nodemend_server_settings, nodemend_server_settings] | nodemend.hpc.config_text }}"

__nodemend_runner_settings:
  server: "{{ 'https://127.0.0.1:' ~ nodemend_port if nodemend_listen == '0.0.0.0' and not __nodemend_servers[1:] else __nodemend_server_url }}"
  ca: "{{ __nodemend_ca_file.path }}"
  credential: "{{ nodemend_config_dir }}/runner.credential"
  state_dir: "{{ nodemend_state_dir }}/runner"
  inventory: "{{ nodemend_config_dir }}/runner/inventory"
  playbooks_dir: "{{ nodemend_config_dir }}/playbooks"
  policy: "{{ nodemend_repair_policy }}"
