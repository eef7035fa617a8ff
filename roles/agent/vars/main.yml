---
__nodemend_agent_state: "{{ nodemend_state_dir }}/agent"
__nodemend_computes: "{{ 'compute' in __nodemend_duties }}"
__nodemend_stateless: "{{ groups.get(nodemend_image_of, []) }}"
__nodemend_is_image: "{{ nodemend_enrols | bool or __nodemend_stateless | length > 0 }}"
__nodemend_jobs_unit: "{{ __nodemend_computes and __nodemend_systemd and __nodemend_host.cgroup2 }}"
__nodemend_pam: "{{ __nodemend_computes and __nodemend_systemd and __nodemend_host.pam }}"

__nodemend_agent_settings:
  name: "{{ inventory_hostname }}"
  server: "{{ __nodemend_server_url }}"
  proxy: "{{ nodemend_proxy or none }}"
  ca: "{{ __nodemend_ca_file.path }}"
  credential: "{{ nodemend_config_dir }}/agent.credential"
  duties: "{{ __nodemend_duties }}"
  state_dir: "{{ __nodemend_agent_state }}"
  socket: "{{ nodemend_socket }}"
  scratch_dir: "{{ nodemend_scratch_dir }}"
  checks_dir: "{{ nodemend_config_dir }}/checks.d"
  checks: "{{ nodemend_checks }}"
  checkpoints: "{{ nodemend_checkpoints or none }}"
  sweep_interval: "{{ nodemend_sweep_interval | default(none) }}"
  slots: "{{ nodemend_slots | int if nodemend_slots is defined else none }}"
  memory: "{{ nodemend_memory | default(none) }}"
  gpus: "{{ nodemend_gpus | int if nodemend_gpus is defined else none }}"
  labels: "{{ nodemend_labels }}"
  address: "{{ nodemend_address | default(none) }}"
  job_ports: "{{ nodemend_job_ports }}"
  prepare_node: "{{ nodemend_prepare_node | default(none) }}"
  close_node: "{{ nodemend_close_node | default(none) }}"
  observe: "{{ nodemend_observe | bool }}"
  scheduler: "{{ nodemend_scheduler }}"
  operators: "{{ nodemend_operators_group }}"
  single_user: "{{ nodemend_single_user | bool }}"
  cgroup: "{{ '/system.slice/nodemend-jobs.service' if __nodemend_jobs_unit else none }}"
  shared_storage: "{{ nodemend_shared_storage | bool }}"
  stateless: "{{ true if __nodemend_stateless else none }}"
  pam_service: "{{ 'nodemend' if __nodemend_pam else none }}"
# Roles that ran earlier add their sections as facts named __nodemend_agent_from_ROLE. The user's variables come last.
__nodemend_agent_layers: >-
  {{ query('ansible.builtin.vars', *query('ansible.builtin.varnames', '^__nodemend_agent_from_') | sort)
     + [__nodemend_agent_settings, nodemend_agent_settings] }}
__nodemend_agent_text: "{{ __nodemend_agent_layers | nodemend.hpc.config_text }}"

__nodemend_agent_files:
  - "{{ __nodemend_ca_file }}"
  - {path: "{{ __nodemend_agent_state }}", mode: "0755"}
__nodemend_compute_files:
  - {path: "{{ nodemend_config_dir }}/checks.d", mode: "0755"}
  - {path: "{{ nodemend_scratch_dir }}", mode: "0755"}
__nodemend_jobs_files:
  - path: /etc/systemd/system/nodemend-jobs.service
    content: "{{ lookup('ansible.builtin.template', 'nodemend-jobs.service.j2') }}"
    mode: "0644"
  - path: /etc/profile.d/nodemend-jobs.sh
    content: |
      # Inside one of Nodemend's jobs, a login shell keeps srun, sbatch, scancel and scontrol. Elsewhere this does nothing.
      if [ -n "${NODEMEND_BIN-}" ]; then
          case :$PATH: in *:"$NODEMEND_BIN":*) ;; *) PATH=$NODEMEND_BIN:$PATH ;; esac
      fi
    mode: "0644"
__nodemend_pam_files:
  - {path: /etc/pam.d/nodemend, content: "{{ lookup('ansible.builtin.template', 'pam.j2') }}", mode: "0644"}

__nodemend_runner_dir: "{{ __nodemend_server_config_dir }}/runner"
# In a delegated task the plain ansible_* variables are the server's.
__nodemend_ssh_address: "{{ nodemend_address | default(hostvars[inventory_hostname].ansible_host) | default(inventory_hostname) }}"
__nodemend_ssh_options:
  - -oIdentityFile={{ __nodemend_runner_dir }}/key
  - -oIdentitiesOnly=yes
  - -oBatchMode=yes
  - -oStrictHostKeyChecking=yes
  - -oUserKnownHostsFile={{ __nodemend_runner_dir }}/known_hosts/{{ inventory_hostname }}
  - -oHostKeyAlias=node
  - -oUpdateHostKeys=no
__nodemend_way_in_by_ssh:
  ansible_host: "{{ __nodemend_ssh_address }}"
  ansible_port: "{{ hostvars[inventory_hostname].ansible_port | default(22) }}"
  ansible_user: "{{ nodemend_repair_user }}"
  ansible_become: "{{ nodemend_repair_user != 'root' }}"
  ansible_ssh_common_args: "{{ __nodemend_ssh_options | map('quote') | join(' ') }}"
__nodemend_way_in_locally:
  ansible_connection: local
  ansible_become: false
  ansible_remote_tmp: "{{ nodemend_state_dir }}/tmp"
__nodemend_paths_for_repairs:
  ansible_pipelining: true
  ansible_python_interpreter: "{{ nodemend_install_dir }}/current/bin/python"
  nodemend_agent_state_dir: "{{ __nodemend_agent_state }}"
  nodemend_config_dir: "{{ nodemend_config_dir }}"
  nodemend_state_dir: "{{ nodemend_state_dir }}"
  nodemend_scratch_dir: "{{ nodemend_scratch_dir }}"
  nodemend_socket: "{{ nodemend_socket }}"
# Those that order something for one run are not the node's.
__nodemend_not_for_repairs:
  [nodemend_new_authority, nodemend_record_baseline, nodemend_notify, nodemend_repair_vars, nodemend_database_password]
__nodemend_names_for_repairs: >-
  {{ hostvars[inventory_hostname] | list | select('match', 'nodemend_') | reject('in', __nodemend_not_for_repairs) }}
__nodemend_vars_for_repairs: >-
  {{ dict(__nodemend_names_for_repairs | zip(query('ansible.builtin.vars', *__nodemend_names_for_repairs)))
     | combine(__nodemend_paths_for_repairs, __nodemend_way_in_by_ssh if __nodemend_systemd else __nodemend_way_in_locally,
               nodemend_repair_vars) }}
