---
- name: Give the servers' user one id, for the files that they share
  ansible.builtin.include_tasks: shared_user.yml
  when: __nodemend_systemd and __nodemend_servers | length > 1 and not ansible_check_mode

- name: Create the daemons' users
  ansible.builtin.user:
    name: "nodemend-{{ item }}"
    system: true
    home: "{{ nodemend_state_dir }}/{{ item }}"
    create_home: false
    shell: /usr/sbin/nologin
  loop: [server, runner]
  when: __nodemend_systemd and 'nodemend-' ~ item not in __nodemend_host.users

- name: Back up the database before another release opens it
  ansible.builtin.include_tasks: backup.yml
  when:
    - __nodemend_host.releases.server is defined
    - __nodemend_host.releases.server != __nodemend_release.path or __nodemend_upgrade | default(false)

- name: Prepare for PostgreSQL
  ansible.builtin.include_tasks: postgresql.yml
  when: nodemend_database != ''

- name: Run the server
  nodemend.hpc.daemon:
    name: server
    release: "{{ __nodemend_release.path }}"
    state_dir: "{{ nodemend_state_dir }}"
    files:
      - {path: "{{ __nodemend_server_state }}", mode: "0700", owner: "{{ __nodemend_server_user }}"}
      - "{{ __nodemend_ca_file }}"
      - path: "{{ nodemend_config_dir }}/server.pem"
        # In check mode the controller may not have made it yet.
        secret: >-
          {{ lookup('ansible.builtin.file', nodemend_authority_dir | expanduser | realpath ~ '/server.pem',
                    errors='ignore' if ansible_check_mode else 'strict') or 'none' }}
        mode: "0600"
        owner: "{{ __nodemend_server_user }}"
    config:
      path: "{{ nodemend_config_dir }}/server.yml"
      # A webhook's URL and a mail password stay out of diffs.
      content: "{{ omit if 'notify:' in __nodemend_server_text else __nodemend_server_text }}"
      secret: "{{ __nodemend_server_text if 'notify:' in __nodemend_server_text else omit }}"
      mode: "0600"
      owner: "{{ __nodemend_server_user }}"
    watch: "{{ __nodemend_database_files | map(attribute='path') if nodemend_database else [] }}"
    unit: "{{ lookup('ansible.builtin.template', 'nodemend-server.service.j2') if __nodemend_systemd else omit }}"
  register: __nodemend_server_run

# Only now, so that trying a failed upgrade again and again never costs the backup from before it.
- name: Remove the oldest backups
  ansible.builtin.include_tasks: prune_backups.yml
  when: __nodemend_backup is defined and nodemend_backups_kept | int > 0

- name: Run the repair runner
  ansible.builtin.import_tasks: runner.yml
