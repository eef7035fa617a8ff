---
argument_specs:
  main:
    short_description: Provide job storage on BTRFS, and share it over NFS
    description:
      - Run it on the file server, the compute nodes and the login hosts. The storage has the same path on all.
      - The file server uses O(storage_device) if that is set, else a data BTRFS that O(storage_root) lies on, else an image.
    options:
      storage_root:
        description: Where job storage is, on every host.
        type: str
        default: /srv/nodemend
      storage_server:
        description: The file server's name in the inventory. By default the host in the group C(nodemend_storage).
        type: str
      storage_device:
        description: A block device. It is formatted only if it is blank, and used as it is if it holds a BTRFS labelled C(nodemend).
        type: str
        default: ""
      storage_image:
        description: The file that holds the BTRFS where there is no device for it.
        type: str
        default: /var/lib/nodemend-storage.img
      storage_image_size:
        description: The size of a new image, which is reserved at once.
        type: str
        default: 20G
      storage_quota:
        description: What each user's jobs may hold there. A size, a share of the storage, or V(none).
        type: str
        default: 30%
      storage_user_quotas:
        description: The quotas of single users, by name or user id.
        type: dict
        default: {}
      storage_checkpoint_dir:
        description: A directory of root's on a shared file system, to which each node writes its images in place of the job storage.
        type: str
        default: ""
      storage_share:
        description: >-
          V(existing) exports and mounts nothing, and only checks that each host sees the storage.
          V(directory) does the same with a directory on any shared file system, which serves jobs on one node.
        type: str
        choices: [nfs, existing, directory]
        default: nfs
      storage_address:
        description: A host's address on the storage network, set per host. By default C(ansible_host), or else its name.
        type: str
      storage_compute_clients:
        description: Networks or names, as in exports(5), to export to unsquashed in place of each compute node's address.
        type: list
        elements: str
        default: []
      storage_mount_options:
        description: Further NFS mount options, such as V(nconnect=4).
        type: list
        elements: str
        default: []
