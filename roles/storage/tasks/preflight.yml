---
- name: Refuse settings that cannot work
  ansible.builtin.fail:
    msg: "{{ __storage_problems | select | first }}"
  when: __storage_problems | select | length > 0
  vars:
    __storage_path: (/[A-Za-z0-9_][A-Za-z0-9_.-]*)+
    __storage_plain: write a plain path, which begins with a slash and has only letters, digits and _.- in its names
    __storage_problems:
      - "{{ '' if storage_server in groups.all else 'there is no file server; put one host in the group nodemend_storage' }}"
      - "{{ 'nodemend_storage has several hosts; a cluster has one file server' if groups.nodemend_storage | default([]) | length > 1 else '' }}"
      - "{{ '' if storage_root is match(__storage_path ~ '$') else 'storage_root is %r; %s, with no slash at its end' % (storage_root, __storage_plain) }}"
      - "{{ '' if storage_image is match(__storage_path ~ '$') else 'storage_image is %r; %s' % (storage_image, __storage_plain) }}"
      - >-
        {{ '' if storage_checkpoint_dir is match('$|' ~ __storage_path ~ '/?$')
           else 'storage_checkpoint_dir is %r; %s' % (storage_checkpoint_dir, __storage_plain) }}
      - "{{ '' if storage_device is match('(/.+)?$') else 'storage_device is %r; write a path like /dev/sdb' % storage_device }}"
      - "{{ 'storage_share: directory formats nothing; unset storage_device' if storage_device and storage_share == 'directory' else '' }}"
      - "{{ '' if __storage_size is match('[0-9]+[MGT]$') else 'storage_image_size is %s; write it like 500G' % storage_image_size }}"
