#!/bin/sh
# Installs the Python archive that is appended to this script, and links it where Ansible looks for one.
set -eu
umask 022
home=/opt/nodemend-python
[ ! -e $home ] || { echo "$home exists, and holds no Python that works; move it away"; exit 1; }
draft=$(mktemp -d $home.XXXXXX)
trap 'rm -rf "$draft"' EXIT

tail -n +$(($(grep -anxm1 '# The archive follows.' "$0" | cut -d: -f1) + 1)) "$0" | tar -xzf - --no-same-owner -C "$draft"
name=$("$draft/python/bin/python3" -c '
import ctypes, ssl, sys
if not (3, 9) <= sys.version_info < (3, 14):
    sys.exit("the archive holds Python %d.%d; choose one from 3.9 to 3.13" % sys.version_info[:2])
print("python3.%d" % sys.version_info[1])')
mv "$draft/python" $home
ln -s $home/bin/python3 "/usr/local/bin/$name"
exit
# The archive follows.
