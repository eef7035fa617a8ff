---
- name: Submit a job that stays
  ansible.builtin.command: nodemend submit --nodelist n3 -- sh -c 'echo private; exec sleep 600'
  register: private
  changed_when: true

- name: Wait until it runs
  ansible.builtin.command: nodemend logs {{ private.stdout }}
  register: printed
  until: printed.stdout == 'private'
  retries: 60
  delay: 1
  changed_when: false

- name: Have bob try to read it and to cancel it
  ansible.builtin.command:
    cmd: nodemend {{ item }} {{ private.stdout }}
    chdir: /home/bob
  become: true
  become_user: bob
  loop: [job, logs, cancel]
  register: tried
  failed_when: tried.rc != 1 or tried.stdout != '' or private.stdout not in tried.stderr
  changed_when: false

- name: Have n1 report that the job, which is on n3, has ended
  ansible.builtin.command:
    argv: [/opt/nodemend/current/bin/python, -, "{{ private.stdout }}"]
    stdin: "{{ lookup('ansible.builtin.file', 'speak_for_n3.py') }}"
  delegate_to: n1
  become: false
  changed_when: false

- name: See that the job runs on
  ansible.builtin.shell: nodemend job {{ private.stdout }} --json && nodemend logs {{ private.stdout }}
  register: still
  failed_when: (still.stdout_lines[0] | from_json).state != 'running' or still.stdout_lines[1:] != ['private']
  changed_when: false

- name: Cancel it as its owner
  ansible.builtin.command: nodemend cancel {{ private.stdout }}
  changed_when: true
