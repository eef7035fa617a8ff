"""The repair runner: it alone holds the SSH key, the BMC passwords and the playbooks."""
