---
criu_packages: [criu]
criu_package_files: []
criu_from_source: false
# CRIU 4.2.1, at the address under which Debian keeps its archive for good.
criu_tarball: https://snapshot.debian.org/file/943aa42a53e9678fee0c8cb85c544afa2d331229
criu_sha256: 29ec0ee09e296479fe7048c80980e8ef1d0684d0b0204c2b101dfea19f6725b9
