---
- name: Load the modules at boot
  ansible.builtin.copy:
    dest: /etc/modules-load.d/blcr.conf
    content: "{{ __blcr_modules | join('\n') }}\n"
    mode: "0644"

- name: Unload the modules that were replaced
  ansible.builtin.command:
    argv: "{{ ['modprobe', '--remove'] + __blcr_modules | reverse | list }}"
  register: __blcr_unloaded
  changed_when: __blcr_unloaded.rc == 0
  failed_when: false
  when: __blcr_replaced

- name: Say that the old modules stay
  ansible.builtin.debug:
    msg: "The new modules take over at the next boot: {{ __blcr_unloaded.stderr }}"
  when: __blcr_unloaded.rc | default(0) != 0

- name: Load the modules now, in order
  ansible.builtin.command:
    argv: [modprobe, "{{ item }}"]
    creates: /sys/module/{{ item }}
  loop: "{{ __blcr_modules }}"
