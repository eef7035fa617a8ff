---
- name: Use the cluster
  hosts: head
  gather_facts: false
  tasks:
    - name: Run a job, and find the node that SQLite knew
      ansible.builtin.shell:
        cmd: |
          set -e
          timeout 60 runuser -u alice -- nodemend wait $(cd /home/alice && runuser -u alice -- nodemend submit -- true)
          nodemend node from-sqlite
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
