---
# A whole cluster on this machine, as the user who runs Ansible. See group_vars/all.yml.
nodemend_server:
  hosts:
    head:
nodemend_login:
  hosts:
    head:
      nodemend_client_config: "{{ local_cluster }}/client.yml"
      nodemend_bin_dir: "{{ local_cluster }}/bin"
nodemend_compute:
  hosts:
    n[1:3]:
