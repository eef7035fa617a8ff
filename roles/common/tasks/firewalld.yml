---
- name: Open ports in firewalld, now and for good
  ansible.builtin.command:
    argv: "{{ ['firewall-cmd', '--add-port=' ~ item.0] + item.1 }}"
  loop: "{{ __nodemend_ports | product([[], ['--permanent']]) }}"
  register: __nodemend_opened
  changed_when: "'ALREADY_ENABLED' not in __nodemend_opened.stderr"
