---
- name: Follow the story as alice
  hosts: head
  gather_facts: false
  become: true
  become_user: alice
  vars:
    ansible_pipelining: true
    story: "{{ lookup('ansible.builtin.env', 'MOLECULE_PROJECT_DIRECTORY') }}/tests/story"
  module_defaults:
    ansible.builtin.command: {chdir: /home/alice}
  tasks:
    - name: Leak a daemon and files
      ansible.builtin.import_tasks: tasks/leak.yml

    - name: Keep others out
      ansible.builtin.import_tasks: tasks/access.yml

    - name: Heal a node
      ansible.builtin.import_tasks: tasks/heal.yml
