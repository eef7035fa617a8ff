---
nodemend_queues: {}
nodemend_repair_policy: {}
nodemend_repair_playbooks_dir: ""
nodemend_notify: {}
nodemend_backups_kept: 5
nodemend_server_settings: {}
