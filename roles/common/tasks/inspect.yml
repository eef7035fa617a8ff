---
- name: Preflight
  nodemend.hpc.preflight:
    kind: "{{ 'server' if __nodemend_is_server else 'host' }}"
    single_user: "{{ nodemend_single_user }}"
    install_dir: "{{ nodemend_install_dir }}"
    config_dir: "{{ nodemend_config_dir }}"
    state_dir: "{{ nodemend_state_dir }}"
    scratch_dir: "{{ nodemend_scratch_dir if 'compute' in __nodemend_duties else omit }}"
    listen: "{{ nodemend_listen }}"
    port: "{{ nodemend_port }}"
    authority_dir: "{{ nodemend_authority_dir if __nodemend_is_server and not nodemend_new_authority | bool else omit }}"
    may_lack_python: "{{ __nodemend_first_look | default(false) }}"
  register: __nodemend_preflight
