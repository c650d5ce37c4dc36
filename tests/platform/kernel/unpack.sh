#!/bin/sh
# unpack.sh VERSION amd64|arm64 FOLDER: puts Debian 12's kernel 6.1 or 6.12 into FOLDER, with an initramfs. Nothing is
# installed.
set -eu

case $1 in
6.1) series=linux-image-$2 ;;
*) series=linux-image-$1-$2 ;;
esac
package=$(apt-cache depends "$series" | sed -n "s/.*Depends: \(linux-image-$1\..*\)/\1/p")
if [ -z "$package" ]; then
    echo "apt knows no Linux $1. Debian 12 has 6.1 and 6.12, once apt-get update has run." >&2
    exit 1
fi

init=$(realpath "$(dirname "$0")/init.sh")
rm -rf "$3"
mkdir -p "$3/parts"
cd "$3/parts"
apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$package" busybox-static

release=${package#linux-image-}
modules=root/lib/modules/$release
mkdir -p "$modules"
dpkg-deb --fsys-tarfile busybox-static_*.deb | tar -x -C root ./bin/busybox
# The host's files come by 9p, /tmp is ext4 on a virtio disk, and tests make links and mounts of their own.
dpkg-deb --fsys-tarfile "$package"_*.deb | tar -x -C "$modules" --transform 's,.*/,,' --wildcards '*/vmlinuz-*' \
    '*/9p*.ko*' '*/netfs/*.ko*' '*/fs/*cache.ko*' '*/virtio*.ko*' '*/ext4.ko*' '*/jbd2.ko*' '*/*crc*.ko*' \
    '*/dummy.ko*' '*/veth.ko*' '*/sch_*.ko*' '*/fs/fuse/*.ko*' '*/block/loop.ko*' '*/overlay.ko*'
mv "$modules"/vmlinuz-* ../vmlinuz
find "$modules" -name '*.xz' -exec xz -d {} +
busybox depmod -b root "$release"
install "$init" root/init
(cd root && find . | busybox cpio -o -H newc 2>/dev/null) >../initrd.part
cd ..
rm -r parts
mv initrd.part initrd
