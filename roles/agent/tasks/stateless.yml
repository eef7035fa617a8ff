---
- name: Have each node that boots from this image enrol
  nodemend.hpc.file_set:
    files:
      - path: /etc/systemd/system/nodemend-enrol.service
        content: "{{ lookup('ansible.builtin.template', 'nodemend-enrol.service.j2') }}"
        mode: "0644"

- name: Enable that
  ansible.builtin.systemd_service:
    name: nodemend-enrol.service
    enabled: true
  when: not ansible_check_mode
