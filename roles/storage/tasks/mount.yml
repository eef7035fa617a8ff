---
- name: Describe the mount
  ansible.builtin.template:
    src: "{{ __storage_template }}"
    dest: "{{ __storage_unit_file }}"
    mode: "0644"
  register: __storage_unit

# Jobs may be using it, so changed options wait for the next mount.
- name: Mount it, now and at boot
  ansible.builtin.systemd_service:
    name: "{{ __storage.unit }}"
    state: started
    enabled: true
    daemon_reload: "{{ __storage_unit is changed }}"
  timeout: 120
  when: not (ansible_check_mode and __storage_unit is changed)
