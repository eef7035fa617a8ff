---
# The cluster before it has a standby.
nodemend_server:
  hosts:
    s1:
