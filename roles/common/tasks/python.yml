---
# Only `script` and `raw` work on a host with no Python that Ansible can use, such as a plain EL8.
- name: Find or install Python 3.{{ __nodemend_preflight.lacks_python }}
  ansible.builtin.script:
    cmd: python.sh {{ __nodemend_preflight.lacks_python }} {{ 'install' if __nodemend_systemd and not ansible_check_mode else '' }}
    executable: /bin/sh
  register: __nodemend_python
  check_mode: false
  changed_when: "'installed ' in __nodemend_python.stdout | default('')"
  failed_when: false

- name: Show why none was installed
  ansible.builtin.debug:
    msg: "{{ __nodemend_python.stdout | default('') ~ __nodemend_python.stderr | default('') }}"
  when: "'found ' not in __nodemend_python.stdout | default('') and not ansible_check_mode"

- name: Use it for this run
  ansible.builtin.set_fact:
    ansible_python_interpreter: "{{ item | trim }}"
  loop: "{{ __nodemend_python.stdout | default('') | regex_findall('(?m)^found (.+)') }}"

- name: Check the host with it
  ansible.builtin.import_tasks: inspect.yml
