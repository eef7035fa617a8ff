---
storage_root: /srv/nodemend
storage_server: "{{ groups.nodemend_storage | default([]) | first | default('') }}"
storage_device: ""
storage_image: /var/lib/nodemend-storage.img
storage_image_size: 20G
storage_quota: 30%
storage_user_quotas: {}
storage_checkpoint_dir: ""
storage_share: nfs
storage_compute_clients: []
storage_mount_options: []
