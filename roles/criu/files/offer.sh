#!/bin/sh
# offer.sh PREFIX: prints "built" if the role built CRIU there, else "has VERSION", "offered VERSION" or "offered".
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
export LC_ALL=C
candidate() { apt-cache policy criu | sed -n 's/^ *Candidate: \([0-9]*:\)\?\([0-9][0-9.]*\).*/\2/p'; }

if [ -e "$1/sbin/criu" ]; then
    echo built
elif version=$(criu --version 2> /dev/null | grep '^Version: '); then
    echo "has ${version#* }"
elif command -v dnf > /dev/null && [ -e /etc/redhat-release ]; then
    echo offered $(dnf --quiet repoquery --queryformat '%{version}\n' criu | sort --version-sort | tail -n 1)
else
    # A new host may have no lists yet.
    [ -n "$(candidate)" ] || apt-get update > /dev/null 2>&1
    echo offered $(candidate)
fi
