---
- name: Open ports in ufw
  ansible.builtin.command:
    argv: [ufw, allow, "{{ item | replace('-', ':') }}"]
  environment: {LC_ALL: C}
  loop: "{{ __nodemend_ports }}"
  register: __nodemend_opened
  changed_when: "'Rule added' in __nodemend_opened.stdout"
