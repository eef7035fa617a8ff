---
- name: Create the user that runs test jobs
  ansible.builtin.user:
    name: nodemend-test
    system: true
    home: /nonexistent
    create_home: false
    shell: /usr/sbin/nologin
  when: __nodemend_systemd and 'nodemend-test' not in __nodemend_host.users

- name: Record the hardware that the checks will expect
  when: nodemend_record_baseline | bool or not (__nodemend_host.baseline or __nodemend_is_image)
  block:
    - name: Count the hardware
      nodemend.hpc.health_info:
        only: []
      register: __nodemend_counted

    - name: Write the baseline
      nodemend.hpc.file_set:
        files:
          - {path: "{{ __nodemend_agent_state }}/baseline.json", content: "{{ __nodemend_counted.hardware | to_json }}", mode: "0644"}
