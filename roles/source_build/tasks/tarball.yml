---
- name: Have the right tarball on the controller
  delegate_to: localhost
  become: false
  block:
    - name: Make the cache
      ansible.builtin.file:
        path: "{{ __source_build_cache }}"
        state: directory
        mode: go-w

    - name: Download {{ source_build_tarball }}
      ansible.builtin.get_url:
        url: "{{ source_build_tarball }}"
        dest: "{{ __source_build_source }}"
        checksum: sha256:{{ __source_build_sum }}
        mode: "0644"
      when: __source_build_is_url

    - name: Read the tarball's checksum
      ansible.builtin.stat:
        path: "{{ __source_build_source }}"
        follow: true
        checksum_algorithm: sha256
      register: __source_build_tarball

    - name: Compare the checksums
      ansible.builtin.assert:
        that: __source_build_tarball.stat.checksum | default('') == __source_build_sum
        fail_msg: >-
          {{ source_build_tarball }}
          {{ 'has the SHA-256 ' ~ __source_build_tarball.stat.checksum ~ ', expected ' ~ __source_build_sum
             if __source_build_tarball.stat.checksum is defined else 'is not a readable file on the controller' }}
        quiet: true
