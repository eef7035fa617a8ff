---
- name: Reboot and wait for the host
  ansible.builtin.reboot:
    msg: Reboot by Nodemend
    reboot_timeout: "{{ nodemend_reboot_timeout | default(900) }}"
