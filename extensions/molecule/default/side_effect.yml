---
- name: Keep repairs waiting until verify.yml has seen the fault
  hosts: head
  gather_facts: false
  tasks:
    - name: Pause repairs
      ansible.builtin.command: nodemend repairs pause --reason molecule
      changed_when: true

- name: Make n2 sick
  hosts: n2
  gather_facts: false
  tasks:
    - name: Add the site's check, and the stale lock that it finds
      nodemend.hpc.file_set:
        files:
          - {path: /etc/nodemend/licence.lock, content: "", mode: "0644"}
          - path: /etc/nodemend/checks.d/licence
            content: "{{ lookup('ansible.builtin.file', lookup('ansible.builtin.env', 'MOLECULE_PROJECT_DIRECTORY') ~ '/tests/story/licence') }}"
            mode: "0755"
