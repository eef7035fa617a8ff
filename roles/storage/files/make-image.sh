#!/bin/sh
# make-image.sh IMAGE SIZE LABEL. The space is reserved now: a sparse image turns a full disk into I/O errors in jobs.
set -eu
image=$1 size=$2
mkdir -p "$(dirname "$image")"
draft=$(mktemp "$image.XXXXXX")
trap 'rm -f "$draft"' EXIT

free=$(df --block-size=1 --output=avail "$draft" | tail -n 1)
if [ "$free" -le "$(numfmt --from=iec "$size")" ]; then
    echo "$(dirname "$image") has $(numfmt --to=iec $free) free, needs $size; set storage_image_size, storage_image or storage_device"
    exit 1
fi
fallocate --length "$size" "$draft"
mkfs.btrfs --quiet --nodiscard --label "$3" "$draft" >/dev/null
ln "$draft" "$image"
