---
- name: Run Debian's PostgreSQL, as a site would
  hosts: db
  gather_facts: false
  tasks:
    - name: Install it
      ansible.builtin.apt:
        name: postgresql
        update_cache: true

    - name: Give it a certificate, a database and a way in that needs TLS
      ansible.builtin.shell:
        cmd: |
          set -e
          cd /etc/postgresql/*/main
          openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=db -addext subjectAltName=DNS:db \
            -keyout db.key -out db.crt
          chown postgres db.key
          cp db.crt /root/db.crt
          printf '%s\n' "listen_addresses = '*'" "ssl_cert_file = '$PWD/db.crt'" "ssl_key_file = '$PWD/db.key'" > conf.d/lab.conf
          echo 'hostssl all nodemend all scram-sha-256' >> pg_hba.conf
          systemctl restart "postgresql@$(ls /etc/postgresql)-main"
          runuser -u postgres -- psql -c "CREATE ROLE nodemend LOGIN PASSWORD '{{ nodemend_database_password }}'" \
            -c "CREATE DATABASE nodemend OWNER nodemend ENCODING UTF8 TEMPLATE template0"
        creates: /root/db.crt

    - name: Bring its certificate to the controller
      ansible.builtin.fetch:
        src: /root/db.crt
        dest: "{{ nodemend_database_ca }}"
        flat: true

- name: Begin with one server on SQLite
  hosts: s1
  gather_facts: false
  vars:
    ansible_pipelining: true
  tasks:
    - name: Provision it from an inventory of its own
      ansible.builtin.command:
        argv: [ansible-playbook, "--inventory={{ inventory_dir }}/../before.yml", nodemend.hpc.site]
      delegate_to: localhost
      changed_when: true

    - name: Leave something in its database
      ansible.builtin.command: >-
        runuser -u nodemend-server -- /var/lib/nodemend/server.release/bin/nodemend-server grant --config=/etc/nodemend/server.yml
      args:
        stdin: "{{ [{'name': 'from-sqlite', 'sha256': 'a' * 64, 'duties': ['login']}] | to_json }}"
      changed_when: true
