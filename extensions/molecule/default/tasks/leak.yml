---
- name: Write a careless job
  nodemend.hpc.file_set:
    files:
      - {path: /home/alice/leaky.sh, content: "{{ lookup('ansible.builtin.file', story ~ '/leaky.sh') }}", mode: "0755"}

- name: Submit it
  ansible.builtin.command: nodemend submit --nodelist n1 leaky.sh /home/alice/go
  register: leaky
  changed_when: true

- name: Wait until it has leaked
  ansible.builtin.command: nodemend logs {{ leaky.stdout }}
  register: leaked
  until: "'files' in leaked.stdout"
  retries: 60
  delay: 1
  changed_when: false

- name: Watch the leftovers
  vars:
    daemon: /proc/{{ leaked.stdout_lines[0].split()[1] }}
    scratch: "{{ leaked.stdout_lines[1].split()[1] }}"
  block:
    - name: See that they are there, and are alice's
      ansible.builtin.command: test -O {{ daemon }} -a -O {{ scratch }}/junk
      delegate_to: n1
      changed_when: false

    - name: Let the job end
      ansible.builtin.shell: touch /home/alice/go && nodemend wait {{ leaky.stdout }}
      changed_when: true

    - name: See that they are gone
      ansible.builtin.command: test ! -e {{ daemon }} -a ! -e {{ scratch }}
      delegate_to: n1
      become: false
      register: gone
      until: gone is succeeded
      retries: 30
      delay: 1
      changed_when: false
