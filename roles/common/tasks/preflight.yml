---
- name: Check the host with the Python that Ansible chose
  ansible.builtin.import_tasks: inspect.yml
  vars:
    __nodemend_first_look: true

- name: Look for a better one
  ansible.builtin.include_tasks: python.yml
  when: __nodemend_preflight.lacks_python is defined
