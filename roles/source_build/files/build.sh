#!/bin/sh
# build.sh FLAG...: turns ./tarball and ./*.patch into ./result.tar.gz, and installs nothing.
set -eu
umask 022
work=$PWD

step() {
    echo "+ $*" >>"$work/build.log"
    nice "$@" >>"$work/build.log" 2>&1 </dev/null && return
    tail -n 20 "$work/build.log" >&2
    echo "$1 failed; the whole log is $work/build.log" >&2
    exit 1
}

mkdir source stage
cd source
step tar --extract --no-same-owner --strip-components=1 --file ../tarball
for patch in ../*.patch; do
    [ ! -e "$patch" ] || step patch --batch --forward -p1 --input "$patch"
done
if [ -e configure ]; then
    step ./configure "$@"
    step make -j "$(nproc)"
    step make install DESTDIR="$work/stage"
else
    step make -j "$(nproc)" "$@" DESTDIR="$work/stage"
fi
step tar --create --gzip --directory ../stage --file ../result.tar.gz .
