#!/usr/bin/env bash
# Runs a command in a namespace of its own, where every Arm program starts under qemu.
# It needs Linux 6.7. qemu must be static, or its own loader would obey LD_PRELOAD.
set -euo pipefail
if [[ $1 != --inside ]]; then exec unshare --map-root-user --mount "$0" --inside "$@"; fi
shift
qemu=$(command -v qemu-aarch64-static)
formats=/proc/sys/fs/binfmt_misc
mount -t binfmt_misc none $formats
# These two bytes of an ELF header name the processor. P keeps the program's argv[0].
printf ':aarch64:M:18:\\xb7\\x00::%s:P\n' "$qemu" > $formats/register
(cd "$(dirname "$0")" && mount -t overlay -o lowerdir=etc:/etc none /etc)
exec "$@"
