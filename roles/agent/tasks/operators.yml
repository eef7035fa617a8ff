---
- name: Create the operators' group
  ansible.builtin.group:
    name: "{{ nodemend_operators_group }}"
    system: true

- name: Add the listed operators
  when: nodemend_operators | length > 0
  block:
    - name: Read the group's members
      ansible.builtin.getent:
        database: group
        key: "{{ nodemend_operators_group }}"
        fail_key: false

    # Unlike the user module, gpasswd takes LDAP users and creates nobody.
    - name: Add each to the group
      ansible.builtin.command:
        argv: [gpasswd, --add, "{{ item }}", "{{ nodemend_operators_group }}"]
      loop: "{{ nodemend_operators | reject('in', (ansible_facts.getent_group[nodemend_operators_group] or [''])[-1].split(',')) }}"
      changed_when: true
