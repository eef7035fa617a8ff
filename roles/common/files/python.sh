#!/bin/sh
# python.sh MINOR [install]: prints the path of a Python of 3.MINOR or later, if there is one or a package brings one.
PATH=$PATH:/usr/local/bin
minor=$1

look() {
    for name in python3 python3.11 python3.12 python3.13 python3.14 python3.10 python3.9; do
        if $name -c "import sys; sys.exit(sys.version_info < (3, $minor))" 2> /dev/null; then
            echo "found $(command -v $name)"
            exit
        fi
    done
}

install() {
    if [ -e /etc/redhat-release ]; then
        dnf --assumeyes install "$1"
    else
        apt-get update
        DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-remove --no-install-recommends "$1"
    fi > /dev/null && echo "installed $1"
}

look
[ "${2-}" = install ] || exit 0
packages=python3.11
if [ "$minor" -le 9 ]; then
    [ -e /etc/redhat-release ] && packages="python3.11 python39" || packages=python3
fi
for package in $packages; do
    install "$package" && look
done
