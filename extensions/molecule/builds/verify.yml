---
- name: Verify
  hosts: n2
  gather_facts: false
  vars:
    ansible_pipelining: true
  tasks:
    - name: See that the node has the other's build, with ULFM and a module file
      ansible.builtin.command:
        argv: [cat, /opt/openmpi/5.0.7/record, /usr/share/modules/modulefiles/openmpi/5.0.7]
      register: installed
      changed_when: false
      failed_when: >-
        installed.stdout is not match('n1 ')
        or ['--with-ft=ulfm', 'set prefix {/opt/openmpi/5.0.7}'] is not subset(installed.stdout_lines)

    - name: Try BLCR on this new kernel
      block:
        - name: Apply the blcr role
          ansible.builtin.include_role:
            name: nodemend.hpc.blcr
      rescue:
        - name: Keep its refusal
          ansible.builtin.set_fact:
            refusal: "{{ ansible_failed_result.msg }}"

    - name: See that it named the criu role
      ansible.builtin.assert:
        that: "'use the role nodemend.hpc.criu' in refusal"
