---
- name: Gather the few facts that installing needs
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", distribution, platform, python]
  when: ansible_facts.os_family is undefined or ansible_facts.kernel is undefined or ansible_facts.python is undefined
