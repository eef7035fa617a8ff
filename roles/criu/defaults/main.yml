---
criu_packages: [criu]
criu_package_files: []
