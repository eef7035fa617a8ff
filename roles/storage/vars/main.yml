---
__storage_marker: .nodemend-storage
__storage_images_marker: .nodemend-checkpoints
__storage_label: nodemend
__storage_is_server: "{{ inventory_hostname == storage_server }}"
__storage: "{{ __storage_seen.stdout | from_json }}"
__storage_unit_file: /etc/systemd/system/{{ __storage.unit }}
# Never the system's own BTRFS: root on an NFS client can reach all of a file system of which a part is exported.
__storage_own_volume: >-
  {{ storage_share != 'directory'
     and (storage_device | length > 0 or __storage.what | length > 0 or __storage.type != 'btrfs' or __storage.on_system_disk) }}
__storage_proven: "{{ __storage.marked and (__storage.writable or 'nodemend_compute' not in group_names) }}"
__storage_size: "{{ storage_image_size | string | upper | regex_replace(' |I?B$', '') }}"

__storage_server_address: >-
  {{ hostvars[storage_server].storage_address | default(hostvars[storage_server].ansible_host) | default(storage_server) }}
__storage_export: >-
  {{ '[%s]' % __storage_server_address if ':' in __storage_server_address else __storage_server_address }}:{{
     hostvars[storage_server].storage_root | default(storage_root) }}

__storage_packages:
  Debian: {server: [nfs-kernel-server], client: [nfs-common]}
  RedHat: {server: [nfs-utils], client: [nfs-utils]}
