---
- name: Wait until n2 is gated
  ansible.builtin.command: nodemend node n2 --json
  register: sick
  until: "'stale lock' in (sick.stdout | from_json).reason and (sick.stdout | from_json).state == 'gated'"
  retries: 60
  delay: 1
  changed_when: false

- name: Run six jobs that each want a whole node
  ansible.builtin.shell: |
    jobs=$(for n in 1 2 3 4 5 6; do
      nodemend submit --tasks-per-node 4 -- sh -c "sleep 0.5; echo \$(($n * $n)) \$(hostname) \$(id -un)"
    done)
    for job in $jobs; do nodemend wait $job > /dev/null && nodemend logs $job; done
  args: {chdir: /home/alice}
  register: squares
  changed_when: true

- name: See that the other nodes ran them, as alice and rightly
  ansible.builtin.assert:
    that:
      - squares.stdout_lines | map('split') | map('first') == ['1', '4', '9', '16', '25', '36']
      - squares.stdout_lines | reject('search', ' n[13] alice$') == []

- name: Resume repairs, as an operator
  ansible.builtin.command: nodemend repairs resume
  become: false
  changed_when: true

- name: Wait until the playbook has repaired n2
  ansible.builtin.command: nodemend repairs --node n2 --json
  become: false
  register: repairs
  until: repairs.stdout | from_json | selectattr('outcome', 'eq', 'repaired') | map(attribute='playbook') == ['unlock_licence']
  retries: 60
  delay: 1
  changed_when: false

- name: Run a job on n2 again
  ansible.builtin.shell: nodemend logs $(timeout 60 nodemend submit --wait --nodelist n2 -- hostname)
  args: {chdir: /home/alice}
  register: rejoined
  failed_when: rejoined.stdout != 'n2'
  changed_when: true
