---
# Mounts nodemend_mount as /etc/fstab or its systemd unit says, or with none given all of /etc/fstab that is missing.
# A stale mount is detached first.
# So is a hung one, if no job is running (or with nodemend_force): jobs that wait on it go on when its server returns.
- name: Remount shared storage
  hosts: all
  become: true
  gather_facts: false
  vars_files: [vars/repairs.yml]
  vars:
    __nodemend_mount: "{{ nodemend_mount | default(__nodemend_facts.path | default('')) }}"
    __nodemend_state: "{{ __nodemend_look.stdout_lines[0] | default('') }}"
    __nodemend_unit: "{{ __nodemend_look.stdout_lines[1] | default('') }}"
  tasks:
    - name: Look at the mount
      ansible.builtin.command:
        argv: [sh, -c, "{{ lookup('ansible.builtin.file', 'files/look_at_mount.sh') }}", sh, "{{ __nodemend_mount }}"]
      check_mode: false
      changed_when: false
      register: __nodemend_look
      failed_when: __nodemend_state not in ['missing', 'stale', 'hung', 'well']

    - name: Spare the jobs that wait on a hung mount
      ansible.builtin.include_tasks: tasks/require_idle.yml
      when: __nodemend_state == 'hung' and not nodemend_force | default(false) | bool

    - name: Detach the dead mount
      ansible.builtin.command:
        argv: [umount, --lazy, --no-canonicalize, --internal-only, --, "{{ __nodemend_mount }}"]
      changed_when: true
      when: __nodemend_state in ['stale', 'hung']

    - name: Mount it  # noqa: command-instead-of-module
      ansible.builtin.command:
        argv: "{{ ['mount', '--verbose'] + (['--target', __nodemend_mount] if __nodemend_mount else ['--all']) }}"
      register: __nodemend_mounted
      changed_when: __nodemend_mount != '' or 'successfully mounted' in __nodemend_mounted.stdout
      environment: {LC_ALL: C}
      when: __nodemend_state != 'well' and not __nodemend_unit

    - name: Start its unit
      ansible.builtin.systemd_service:
        name: "{{ __nodemend_unit }}"
        state: restarted
      when: __nodemend_state != 'well' and __nodemend_unit != ''

    - name: Say what would be done
      ansible.builtin.debug:
        msg: "would mount {{ __nodemend_mount or 'whatever of /etc/fstab is missing' }}"
      changed_when: __nodemend_mount != ''
      when: ansible_check_mode and __nodemend_state != 'well'
