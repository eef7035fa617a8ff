---
# The nodes by their present state and faults. Give it beside the inventory that says how to reach them:
#   ansible -i inventories/local -i inventories/live.nodemend.yml gated -m nodemend.hpc.orphans
plugin: nodemend.hpc.nodes
