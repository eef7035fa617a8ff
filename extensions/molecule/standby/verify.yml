---
- name: Use the cluster
  hosts: head
  gather_facts: false
  tasks:
    - name: Run a job
      ansible.builtin.shell:
        cmd: |
          set -e
          timeout 60 runuser -u alice -- nodemend wait $(cd /home/alice && runuser -u alice -- nodemend submit -- true)
      changed_when: true

- name: Look at the servers
  hosts: nodemend_server
  gather_facts: false
  tasks:
    - name: Ask each without signing in
      ansible.builtin.uri:
        url: https://{{ inventory_hostname }}:7411/v1/whoami
        ca_path: /etc/nodemend/ca.crt
        status_code: [401, 503]
      register: answer

    - name: Find on the second what the first had in SQLite
      ansible.builtin.command: >-
        runuser -u nodemend-server -- /var/lib/nodemend/server.release/bin/nodemend-server revoke --config=/etc/nodemend/server.yml from-sqlite
      register: revoked
      changed_when: true
      failed_when: "'from-sqlite' not in revoked.stdout"
      when: inventory_hostname == 's2'

    - name: Look for the password
      ansible.builtin.command:
        argv: [find, /etc/nodemend, -type, f, -exec, grep, -qF, "{{ nodemend_database_password }}", "{}", ";", -printf, '%p %u %m\n']
      register: holders
      changed_when: false

    - name: Expect one leader, and the password in the server's own file alone
      ansible.builtin.assert:
        that:
          - ansible_play_hosts | map('extract', hostvars, ['answer', 'status']) | sort == [401, 503]
          - holders.stdout == '/etc/nodemend/database.password nodemend-server 600'
