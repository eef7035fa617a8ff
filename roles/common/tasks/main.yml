---
- name: Check the inventory and the host
  ansible.builtin.import_tasks: preflight.yml

- name: Change nothing while the server is blocked
  ansible.builtin.fail:
    msg: "{{ __nodemend_server }} did not pass its preflight, so nothing is changed here"
  when:
    - __nodemend_server_vars.__nodemend_preflight is defined
    - __nodemend_server_vars.__nodemend_preflight is reachable
    - __nodemend_server_vars.__nodemend_preflight is failed

# These are collected from all hosts for the server. Left unset, a host could supply its own among its facts.
- name: Start with nothing to tell the server
  ansible.builtin.set_fact:
    __nodemend_grant: {}
    __nodemend_runner_files: []

- name: Keep the certificate authority on the controller  # noqa: run-once[task]
  nodemend.hpc.authority:
    directory: "{{ nodemend_authority_dir }}"
    server_names: "{{ __nodemend_names if __nodemend_server in ansible_play_batch else [] }}"
    renew: "{{ __nodemend_rotate | default(false) }}"
    replace: "{{ nodemend_new_authority }}"
  vars:
    __nodemend_names: >-
      {{ [__nodemend_server_vars.nodemend_server_address | default(nodemend_server_address), __nodemend_server,
          __nodemend_server_vars.__nodemend_preflight.host.hostname, 'localhost', '127.0.0.1']
         + __nodemend_server_vars.nodemend_server_names | default(nodemend_server_names)
         + __nodemend_servers[1:] + __nodemend_server_addresses[1:] }}
  run_once: true
  register: __nodemend_authority

- name: Install the release
  nodemend.hpc.release:
    kind: "{{ 'server' if __nodemend_is_server else 'host' }}"
    host: "{{ __nodemend_host }}"
    single_user: "{{ nodemend_single_user | bool }}"
    install_dir: "{{ nodemend_install_dir }}"
    bin_dir: "{{ nodemend_bin_dir }}"
    cache_dir: "{{ nodemend_cache_dir }}"
    wheelhouse: "{{ nodemend_wheelhouse or omit }}"
  register: __nodemend_release

- name: Open the listed ports
  ansible.builtin.include_tasks: "{{ __nodemend_host.firewall }}.yml"
  vars:
    __nodemend_ports: >-
      {{ ([nodemend_port ~ '/tcp'] if __nodemend_is_server else [])
         + (['2049/tcp'] if 'storage' in __nodemend_duties and storage_share | default('nfs') == 'nfs' else [])
         + ([nodemend_checkpoints.port | default(7412) ~ '/udp'] if 'compute' in __nodemend_duties and groups.nodemend_storage | default([]) else [])
         + ([nodemend_job_ports ~ '/tcp'] if 'compute' in __nodemend_duties and nodemend_scheduler | default('builtin') == 'builtin' else [])
         + nodemend_open_ports }}
  when: __nodemend_host.firewall != ''
