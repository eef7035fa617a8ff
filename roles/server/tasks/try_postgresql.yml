---
# A wrong password that went live would stop the leader and the standbys together.
- name: Write the new settings beside the old
  nodemend.hpc.file_set:
    files:
      - {path: "{{ __nodemend_server_state }}", mode: "0700", owner: "{{ __nodemend_server_user }}"}
      - "{{ __nodemend_database_files[0] | combine({'path': __trial.password_file}) }}"
      - "{{ __nodemend_database_files[1] | combine({'path': __nodemend_server_state ~ '/trial.crt'}) }}"
      - path: "{{ __nodemend_server_state }}/trial.yml"
        secret: "{{ [__nodemend_server_settings, {'database': __trial}, nodemend_server_settings] | nodemend.hpc.config_text }}"
        mode: "0600"
        owner: "{{ __nodemend_server_user }}"
  vars:
    __trial:
      password_file: "{{ __nodemend_server_state }}/trial.password"
      ca: "{{ __nodemend_server_state ~ '/trial.crt' if nodemend_database_ca else none }}"
  changed_when: false

- name: Connect with them, and remove them
  ansible.builtin.shell:
    cmd: |
      trap 'rm trial.yml trial.password trial.crt' EXIT
      {{ (__nodemend_as_server + [__nodemend_release.path ~ '/bin/nodemend-server']) | map('quote') | join(' ') }} connect --config=trial.yml
    chdir: "{{ __nodemend_server_state }}"
  register: __nodemend_trial
  changed_when: false
  failed_when: false

- name: Leave the server as it is
  ansible.builtin.fail:
    msg: "{{ __nodemend_trial.stderr }}; the server's settings were not changed"
  when: __nodemend_trial.rc != 0
