# Prints the state of the mount at $1: missing, stale, hung or well; then its systemd unit, if /etc/fstab lacks it.
# Only the probe touches the mount itself.
if [ -z "$1" ]; then
    echo missing
    exit
elif findmnt --fstab --noheadings --list --nocanonicalize --output TARGET | grep -qxF -e "$1" -e "$1/"; then
    unit=
elif ! unit=$(systemd-escape --path --suffix=mount -- "$1") || ! systemctl cat -- "$unit" >/dev/null 2>&1; then
    echo "$1 is not in /etc/fstab and has no systemd unit, so there is no telling how to mount it"
    exit
fi
if ! findmnt --kernel --noheadings --list --nocanonicalize --output TARGET | grep -qxF -e "$1"; then
    echo missing
else
    answer=$(LC_ALL=C timeout --signal=KILL 5 stat --file-system -- "$1" 2>&1 >/dev/null)
    case "$?:$answer" in
        0:* | *"Permission denied"*) echo well ;;
        124:* | 137:*) echo hung ;;
        *) echo stale ;;
    esac
fi
echo "$unit"
