---
- name: Copy the packages
  ansible.builtin.copy:
    src: "{{ item }}"
    dest: "{{ __criu_directory }}/"
    mode: "0644"
  loop: "{{ criu_package_files }}"

# Together and by the package manager itself, since they may need each other as well as the repositories.
- name: Install them
  ansible.builtin.command:
    argv: "{{ __criu_installers[ansible_facts.os_family] + __criu_copies }}"
  environment:
    DEBIAN_FRONTEND: noninteractive
    LC_ALL: C
  register: __criu_installed
  changed_when: __criu_installed.stdout is not search('^0 upgraded, 0 newly installed, 0 to|^Nothing to do', multiline=true)
