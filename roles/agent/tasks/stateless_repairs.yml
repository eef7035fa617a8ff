---
# Each has the image's paths, account and host keys, and an address and variables of its own, such as its BMC.
- name: Describe each for the runner
  ansible.builtin.set_fact:
    __nodemend_runner_files: >-
      {%- set files = [] -%}
      {%- for name in __nodemend_stateless -%}
        {%- set own = hostvars[name] -%}
        {%- set keys = own | list | select('match', 'nodemend_') | reject('in', __nodemend_not_for_repairs) | list -%}
        {%- set address = {'ansible_host': own.nodemend_address | default(own.ansible_host) | default(name)} -%}
        {%- set variables = dict(keys | zip(keys | map('extract', own))) | combine(
              __nodemend_paths_for_repairs, __nodemend_way_in_by_ssh, address, own.nodemend_repair_vars | default({})) -%}
        {%- set memberships = dict((own.group_names + ['nodemend_compute']) | product([{'hosts': {name: none}}])) -%}
        {%- set _ = files.append({
              'path': __nodemend_runner_dir ~ '/inventory/' ~ name ~ '.yml', 'mode': '0640', 'group': __nodemend_runner_user,
              'secret': {'all': {'hosts': {name: variables}, 'children': memberships}} | nodemend.hpc.inert_yaml}) -%}
      {%- endfor -%}
      {{ __nodemend_runner_files + files }}
  no_log: true
