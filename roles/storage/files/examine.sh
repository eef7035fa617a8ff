#!/bin/sh
# examine.sh PATH LABEL device|image: prints "blank", or the UUID of the BTRFS with that label. Anything else is refused.
device=$1 label=$2
refuse() {
    echo "$device $1, so it was left alone; if it is expendable, run: mkfs.btrfs -f -L $label $device"
    exit 1
}
tag() { blkid -p -o value -s "$1" "$device"; }

if [ "$3" = device ]; then
    [ -b "$device" ] || { echo "$device is not a block device; lsblk lists them"; exit 1; }
elif [ ! -e "$device" ]; then
    echo blank
    exit
fi
if [ "$(tag TYPE)" = btrfs ] && [ "$(tag LABEL)" = "$label" ]; then
    tag UUID
    exit
fi
[ "$3" = device ] || refuse "exists and is not job storage"
signatures=$(wipefs --noheadings --output TYPE "$device") || refuse "cannot be read"
[ -z "$signatures" ] || refuse "holds $(echo "$signatures" | sort -u | paste -sd+)"

# Raw and encrypted data carry no signature. Read both ends, and samples from all that lies between.
mebibytes=$(($(blockdev --getsize64 "$device") >> 20))
[ "$mebibytes" -ge 128 ] || { echo "$device has $mebibytes MiB, needs 128 MiB"; exit 1; }
for at in $(seq 0 31) $(seq 32 $((mebibytes / 256 + 1)) $((mebibytes - 1))) $((mebibytes - 1)); do
    cmp --silent --bytes=1M --ignore-initial="${at}M:0" "$device" /dev/zero || refuse "holds data of an unknown kind"
done
echo blank
