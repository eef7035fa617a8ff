---
- name: Require that the hosts were chosen  # noqa: run-once[task]
  ansible.builtin.assert:
    that: ansible_limit is defined or ansible_play_hosts_all | length == 1
    fail_msg: This would hit every host of the inventory at once. Name them with --limit, or use rolling_reboot.
    quiet: true
  run_once: true
