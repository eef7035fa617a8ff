---
- name: Read the runners' public keys  # noqa: run-once[task]
  ansible.builtin.slurp:
    src: "{{ __nodemend_runner_dir }}/key.pub"
  delegate_to: "{{ item }}"
  loop: "{{ __nodemend_servers }}"
  run_once: true
  ignore_unreachable: true
  register: __nodemend_runner_key
  failed_when: __nodemend_runner_key is failed and not ansible_check_mode

- name: Give repairs an account of their own
  when: nodemend_repair_user == 'nodemend-repair'
  block:
    - name: Create the account
      ansible.builtin.user:
        name: nodemend-repair
        system: true
        home: /var/lib/nodemend-repair
        shell: /bin/sh
        # No password works, yet sshd does not take the account for locked.
        password: "*"

    - name: Let it become root
      nodemend.hpc.file_set:
        files:
          - {path: /etc/sudoers.d/nodemend-repair, content: "nodemend-repair ALL=(ALL) NOPASSWD: ALL\n", mode: "0440"}

- name: Authorize the runners' keys
  vars:
    __nodemend_key_lines: >-
      {{ __nodemend_runner_key.results | selectattr('content', 'defined') | map(attribute='content') | map('b64decode') | map('trim')
         | map('regex_replace', '^', 'restrict,pty ') }}
  when: __nodemend_key_lines | length > 0 and not (ansible_check_mode and nodemend_repair_user not in __nodemend_host.users + ['root'])
  block:
    - name: Make the directory for keys
      ansible.builtin.file:
        path: "~{{ nodemend_repair_user }}/.ssh"
        state: directory
        owner: "{{ nodemend_repair_user }}"
        mode: "0700"

    - name: Add the keys
      ansible.builtin.lineinfile:
        path: "~{{ nodemend_repair_user }}/.ssh/authorized_keys"
        line: "{{ item }}"
        create: true
        owner: "{{ nodemend_repair_user }}"
        mode: "0600"
      loop: "{{ __nodemend_key_lines }}"

    - name: Take back earlier keys, once every server has shown its own
      ansible.builtin.lineinfile:
        path: "~{{ nodemend_repair_user }}/.ssh/authorized_keys"
        regexp: "^(?!({{ __nodemend_key_lines | map('regex_escape') | join('|') }})$).* nodemend-runner$"
        state: absent
      when: __nodemend_key_lines | length == __nodemend_servers | length
