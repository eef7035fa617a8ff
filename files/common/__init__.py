"""What the programs share and no Ansible module needs."""
