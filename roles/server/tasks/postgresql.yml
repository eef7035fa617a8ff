---
- name: Try the database
  ansible.builtin.include_tasks: try_postgresql.yml
  when: not ansible_check_mode

- name: Store the password and the authority
  nodemend.hpc.file_set:
    files: >-
      {{ [{'path': __nodemend_server_state, 'mode': '0700', 'owner': __nodemend_server_user}] + __nodemend_database_files }}

- name: Prove that the servers share a directory
  any_errors_fatal: true
  block:
    - name: Leave a mark there
      nodemend.hpc.file_set:
        files:
          - {path: "{{ __nodemend_shared_dir }}", mode: "0700", owner: "{{ __nodemend_server_user }}"}
          - {path: "{{ __nodemend_shared_dir }}/servers", mode: "0700", owner: "{{ __nodemend_server_user }}"}
          - {path: "{{ __nodemend_shared_dir }}/servers/{{ inventory_hostname }}", content: "", mode: "0600", owner: "{{ __nodemend_server_user }}"}
      # They would all make the same directories.
      throttle: 1

    - name: Look for the first server's mark, which is missing if nodemend_shared_dir is not shared
      ansible.builtin.command:
        argv: "{{ __nodemend_as_server + ['ls', __nodemend_shared_dir ~ '/servers/' ~ __nodemend_server] }}"
      changed_when: false

- name: Look for a SQLite database
  ansible.builtin.stat:
    path: "{{ __nodemend_server_state }}/nodemend.db"
    get_checksum: false
  register: __nodemend_sqlite

# Before any server starts, since a standby would begin an empty cluster.
- name: Move it into PostgreSQL
  when: __nodemend_sqlite.stat.exists
  any_errors_fatal: true
  block:
    - name: Require that it is the first server's
      ansible.builtin.assert:
        that: inventory_hostname == __nodemend_server
        fail_msg: "{{ __nodemend_sqlite.stat.path }} holds a cluster; put {{ inventory_hostname }} first in nodemend_server, or remove that file"
        quiet: true

    - name: Write the new settings beside the old
      nodemend.hpc.file_set:
        files:
          - {path: "{{ __nodemend_server_state }}/move.yml", secret: "{{ __nodemend_server_text }}", mode: "0600", owner: "{{ __nodemend_server_user }}"}

    - name: Stop the server, and move its database, or else start it again
      ansible.builtin.shell:
        cmd: |
          {{ 'systemctl stop nodemend-server.service' if __nodemend_systemd else '' }}
          {{ (__nodemend_as_server + [__nodemend_release.path ~ '/bin/nodemend-server']) | map('quote') | join(' ') }} move --config=move.yml
          moved=$?
          rm move.yml
          [ $moved = 0 ] || {{ 'systemctl start nodemend-server.service' if __nodemend_systemd else 'true' }}
          exit $moved
        chdir: "{{ __nodemend_server_state }}"
      changed_when: true
