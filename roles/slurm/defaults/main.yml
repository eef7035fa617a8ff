---
slurm_edit_conf: false
slurm_conf: /etc/slurm/slurm.conf
slurm_bin_dir: /usr/bin
slurm_node_name: ""
