---
__nodemend_server: "{{ groups.nodemend_server | default([]) | first | default(inventory_hostname) }}"
__nodemend_servers: "{{ groups.nodemend_server | default([]) or [inventory_hostname] }}"
__nodemend_server_vars: "{{ hostvars[__nodemend_server] }}"
__nodemend_host: "{{ __nodemend_preflight.host }}"
__nodemend_is_server: "{{ 'nodemend_server' in group_names }}"
__nodemend_systemd: "{{ not nodemend_single_user | bool }}"
__nodemend_hooks_slurm: "{{ nodemend_scheduler | default('builtin') == 'slurm' or slurm_edit_conf | default(false) | bool }}"
__nodemend_duties: "{{ group_names | select('match', 'nodemend_(compute|login|storage)$') | map('replace', 'nodemend_', '') }}"
__nodemend_own_addresses: >-
  {% for name in __nodemend_servers %}
  {{ hostvars[name].nodemend_server_address | default(hostvars[name].ansible_host) | default(name) }}
  {% endfor %}
# A lone server may have another address for each host.
__nodemend_server_addresses: >-
  {{ [nodemend_server_address] if __nodemend_servers | length == 1 else __nodemend_own_addresses.split() }}
__nodemend_server_urls: >-
  {{ __nodemend_server_addresses | map('regex_replace', '^(.*:.*)$', '[\1]') | map('regex_replace', '^(.+)$', 'https://\1:' ~ nodemend_port) }}
__nodemend_server_url: "{{ __nodemend_server_urls | join(',') }}"
__nodemend_ca_file:
  path: "{{ nodemend_config_dir }}/ca.crt"
  content: "{{ __nodemend_authority.certificate }}"
  mode: "0644"

# Tasks that are delegated to the server need its paths, not the host's.
__nodemend_server_config_dir: "{{ __nodemend_server_vars.nodemend_config_dir | default(nodemend_config_dir) }}"
__nodemend_server_state_dir: "{{ __nodemend_server_vars.nodemend_state_dir | default(nodemend_state_dir) }}"
__nodemend_shared_dir: "{{ nodemend_shared_dir }}/nodemend-server"
__nodemend_server_user: "{{ 'nodemend-server' if __nodemend_systemd else '' }}"
__nodemend_runner_user: "{{ 'nodemend-runner' if __nodemend_systemd else '' }}"
__nodemend_as_server: "{{ ['runuser', '-u', 'nodemend-server', '--'] if __nodemend_systemd else [] }}"
__nodemend_server_command: "{{ __nodemend_as_server + [__nodemend_server_state_dir ~ '/server.release/bin/nodemend-server'] }}"
__nodemend_server_config: "--config={{ __nodemend_server_config_dir }}/server.yml"
__nodemend_grants: >-
  {{ ansible_play_batch | map('extract', hostvars) | map(attribute='__nodemend_grant')
     | selectattr('sha256', 'defined') }}

# A site may name /opt or /var/lib as a directory, so uninstalling removes only what the roles put in it.
__nodemend_program_paths: >-
  {{ [nodemend_bin_dir ~ '/nodemend', nodemend_client_config, nodemend_socket]
     + [nodemend_install_dir] | product(['current', 'releases', 'libraries']) | map('path_join')
     + [nodemend_state_dir] | product(['/agent', '/runner', '/server'], ['.started', '.release']) | map('join')
     + [nodemend_config_dir] | product(__nodemend_config_names) | map('path_join')
     + (__nodemend_system_paths if __nodemend_systemd else []) }}
__nodemend_completion: /usr/local/share/bash-completion/completions/nodemend
__nodemend_system_paths:
  [/etc/pam.d/nodemend, /etc/profile.d/nodemend-jobs.sh, /etc/sudoers.d/nodemend-repair, /var/lib/nodemend-repair, "{{ __nodemend_completion }}",
   /etc/systemd/system/nodemend-enrol.service, /etc/systemd/system/multi-user.target.wants/nodemend-enrol.service]
__nodemend_config_names:
  [ca.crt, invitation, agent.yml, agent.credential, agent.credential.next, server.yml, server.pem, database.password, database.crt,
   runner.yml, runner.credential, runner.credential.next, runner, playbooks]
__nodemend_data_paths: >-
  {{ [nodemend_config_dir ~ '/checks.d']
     + [nodemend_state_dir] | product(['agent', 'runner', 'server', 'scratch', 'tmp', 'agent.log', 'runner.log', 'server.log'])
       | map('path_join') }}
