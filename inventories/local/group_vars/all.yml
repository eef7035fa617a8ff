---
# Everything lives in .cluster/ of the current directory, or in $NODEMEND_CLUSTER.
local_cluster: "{{ lookup('ansible.builtin.env', 'NODEMEND_CLUSTER') | default('.cluster', true) | realpath }}"

ansible_connection: local
ansible_become: false
ansible_python_interpreter: "{{ ansible_playbook_python }}"
ansible_remote_tmp: "{{ local_cluster }}/tmp"

nodemend_single_user: true
nodemend_server_address: 127.0.0.1
nodemend_address: 127.0.0.1
nodemend_listen: 127.0.0.1
# Each directory has a port of its own, so that several clusters can run at once.
nodemend_port: "{{ lookup('ansible.builtin.env', 'NODEMEND_PORT') | default(30000 | random(20000, seed=local_cluster), true) | int }}"

nodemend_authority_dir: "{{ local_cluster }}/authority"
nodemend_cache_dir: "{{ local_cluster }}/../.cache"
nodemend_config_dir: "{{ local_cluster }}/{{ inventory_hostname }}"
nodemend_install_dir: "{{ nodemend_config_dir }}/install"
nodemend_bin_dir: "{{ nodemend_config_dir }}/bin"
nodemend_state_dir: "{{ nodemend_config_dir }}/state"
nodemend_scratch_dir: "{{ nodemend_config_dir }}/scratch"
nodemend_socket: "{{ nodemend_config_dir }}/agent.sock"

nodemend_slots: 4
nodemend_sweep_interval: 1s
# The state of this machine's own services, mounts and devices is no business of three make-believe nodes.
nodemend_checks:
  disk: {path: "{{ nodemend_scratch_dir }}", min_free: 100M}
  clock: false
  cpu: false
  ecc: false
  gpu: false
  hardware: false
  hwmon: false
  infiniband: false
  io: false
  ipmi: false
  journal: false
  kernel_log: false
  mount: false
  network: false
  processes: false
  service: false
  shm: false
