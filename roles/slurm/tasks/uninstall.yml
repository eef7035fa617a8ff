---
# The two hooks stay: with the agent gone they do nothing, whereas a missing prolog would drain the node.
- name: Ask Slurm how it is set up
  ansible.builtin.import_tasks: observe.yml

- name: Take the hooks out of slurm.conf
  ansible.builtin.lineinfile:
    path: "{{ slurm_conf }}"
    line: "{{ item }}={{ __slurm_hooks[item] }}"
    state: absent
    backup: true
  loop: "{{ __slurm_hooks | list }}"
  when: slurm_edit_conf | bool and __slurm_conf.stat.exists
  throttle: 1
  notify: Have Slurm read its configuration
