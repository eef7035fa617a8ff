---
nodemend_single_user: false
nodemend_install_dir: /opt/nodemend
nodemend_bin_dir: /usr/local/bin
nodemend_config_dir: /etc/nodemend
nodemend_state_dir: /var/lib/nodemend
nodemend_scratch_dir: "{{ nodemend_state_dir }}/scratch"
nodemend_socket: /run/nodemend/agent.sock
nodemend_client_config: "{{ nodemend_config_dir }}/client.yml"
nodemend_server_address: "{{ __nodemend_server_vars.ansible_host | default(__nodemend_server) }}"
nodemend_server_names: []
nodemend_database: ""
nodemend_database_password: ""
nodemend_database_ca: ""
nodemend_shared_dir: ""
nodemend_listen: 0.0.0.0
nodemend_port: 7411
nodemend_proxy: ""
nodemend_job_ports: 61000-64999
nodemend_open_ports: []
nodemend_authority_dir: "~/.local/share/nodemend/{{ __nodemend_server }}"
nodemend_new_authority: false
nodemend_cache_dir: ~/.cache/nodemend
nodemend_wheelhouse: ""
