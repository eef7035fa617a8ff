#!/bin/sh
# swap.sh STAGED DIRECTORY STAMP RECIPE: replaces DIRECTORY by renaming, so that running jobs keep the files they have open.
set -eu
umask 022
staged=$1 directory=$2 stamp=$3 recipe=$4
[ -d "$staged" ] || { echo "the build installed nothing in $directory" >&2; exit 1; }

parent=$(dirname "$directory")
mkdir -p "$parent"
# Hosts may share the directory.
exec 9>"$parent/$stamp.lock"
flock 9
[ "$(cat "$directory/$stamp" 2>/dev/null)" != "$recipe" ] || exit 0

aside=$(mktemp -d "$parent/$stamp.XXXXXX")
trap 'rm -rf --one-file-system "$aside"' EXIT
# A copy, unlike a move, takes the SELinux label of its new place.
cp -R --preserve=mode,timestamps,links "$staged" "$aside/new"
echo "$recipe" >"$aside/new/$stamp"
[ ! -e "$directory" ] || mv -T "$directory" "$aside/old"
mv -T "$aside/new" "$directory"
