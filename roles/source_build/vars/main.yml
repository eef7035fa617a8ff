---
__source_build_stamp: .nodemend-build
__source_build_cache: "{{ source_build_cache | expanduser }}"
__source_build_result: "{{ __source_build_cache }}/{{ source_build_name }}-{{ __source_build_recipe }}.tar.gz"
__source_build_is_url: "{{ source_build_tarball is match('[a-z]+://') }}"
__source_build_sum: "{{ source_build_sha256 | trim | lower | regex_replace('^sha256:', '') }}"
__source_build_source: >-
  {{ __source_build_cache ~ '/' ~ __source_build_sum ~ '.source' if __source_build_is_url
     else source_build_tarball | expanduser }}
__source_build_tools:
  Debian: [gcc, libc6-dev, make, patch, perl, bzip2, xz-utils]
  RedHat: [gcc, glibc-devel, make, patch, perl, bzip2, xz, tar]
