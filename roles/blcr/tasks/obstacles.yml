---
- name: Look for prelink and nscd
  ansible.builtin.stat:
    path: "{{ item }}"
    get_checksum: false
  loop: [/etc/sysconfig/prelink, /etc/default/prelink, /etc/nscd.conf]
  register: __blcr_obstacles

- name: Deal with them
  vars:
    __blcr_present: "{{ __blcr_obstacles.results | selectattr('stat.exists') | map(attribute='item') }}"
  block:
    # It gives each host's libraries addresses of their own, so a process cannot restart on another.
    - name: Switch prelink off
      ansible.builtin.lineinfile:
        path: "{{ item }}"
        regexp: ^\s*PRELINKING=
        line: PRELINKING=no
      loop: "{{ __blcr_present | select('search', 'prelink') }}"
      register: __blcr_prelink

    - name: Undo what prelink did # noqa: no-handler
      ansible.builtin.shell:
        cmd: "! command -v prelink || prelink --undo --all"
      changed_when: true
      when: __blcr_prelink is changed

    # A process cannot restart with nscd's cache mapped. Unshared, nscd goes on answering through its socket.
    - name: Stop nscd from sharing its memory
      ansible.builtin.replace:
        path: /etc/nscd.conf
        regexp: ^([ \t]*shared[ \t]+\S+[ \t]+)yes\b
        replace: \1no
      register: __blcr_nscd
      when: "'/etc/nscd.conf' in __blcr_present"

    - name: Restart nscd if it runs # noqa: no-handler command-instead-of-module
      ansible.builtin.command:
        argv: [systemctl, try-restart, nscd.service]
      register: __blcr_nscd_restart
      changed_when: true
      failed_when: __blcr_nscd_restart.rc not in [0, 5]
      when: __blcr_nscd is changed
