# Turns the archive /tmp/python.tar into /tmp/python3.11.deb.
set -e
mkdir -p /tmp/python /tmp/package/DEBIAN /dev/shm
# Without it, configure leaves out the semaphores that Ansible needs.
mount -t tmpfs tmpfs /dev/shm
cd /tmp/python
tar --extract --strip-components=1 --file ../python.tar
./configure --prefix=/usr --disable-test-modules --without-ensurepip --without-static-libpython OPT='-DNDEBUG -O1'
make -j "$(nproc)"
make altinstall DESTDIR=/tmp/package COMPILEALL_OPTS=-j0
cat > /tmp/package/DEBIAN/control <<END
Package: python3.11
Version: 3.11
Architecture: $(dpkg --print-architecture)
Maintainer: The Nodemend maintainers
Description: Stands in for the python3.11 of EL
END
dpkg-deb -Zgzip -z1 --build /tmp/package /tmp/python3.11.deb
