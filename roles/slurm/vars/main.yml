---
__slurm_hooks:
  Prolog: /usr/local/sbin/nodemend-prolog
  Epilog: /usr/local/sbin/nodemend-epilog
__slurm_is_node: "{{ nodemend_scheduler | default('builtin') == 'slurm' and 'nodemend_compute' in group_names }}"
# A node that boots from an image has its own name in Slurm too.
__slurm_is_image: "{{ nodemend_image_of | default('') | length > 0 }}"
# With no file here, Slurm's commands find their configuration by themselves, as on a configless node.
__slurm_environment: "{{ {'SLURM_CONF': slurm_conf} if __slurm_conf.stat.exists else {} }}"
# One host that only observes is enough, since all share the configuration.
__slurm_observing: >-
  {{ nodemend_observe | default(false) | bool
     or ansible_play_hosts_all | map('extract', hostvars) | map(attribute='nodemend_observe', default=false)
        | map('bool') | select | list | length > 0 }}
__slurm_version: "{{ __slurm_config.stdout | regex_findall('(?m)^SLURM_VERSION += (\\S+)') | first }}"

# These describe the hook `item`, which is Prolog or Epilog.
__slurm_running: >-
  {{ __slurm_config.stdout | regex_findall('(?m)^' ~ item ~ '(?:\[\d+\])? += (\S+)') | reject('eq', '(null)') | list }}
__slurm_site_scripts: "{{ __slurm_running | reject('eq', __slurm_hooks[item]) | list }}"
# A site that runs a directory of scripts, such as prolog.d/*, needs only one more file in it.
__slurm_drop_in: >-
  {{ __slurm_site_scripts | select('match', '/[^*?[]*/[^*?[/]*[*][^*?[/]*$') | first | default('')
     | replace('*', 'nodemend') }}
