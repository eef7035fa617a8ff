---
# What the repair playbooks share. Only the runner sets nodemend_fault, and what is in it is the node's own word.
__nodemend_facts: "{{ nodemend_fault.facts | default({}) }}"
__nodemend_silent: "{{ nodemend_fault.kind | default('') == 'down' }}"
__nodemend_repair_state: "{{ nodemend_state_dir | default('/var/lib/nodemend') }}"
__nodemend_repair_agent_state: "{{ nodemend_agent_state_dir | default(__nodemend_repair_state ~ '/agent') }}"
__nodemend_repair_scratch: "{{ nodemend_scratch_dir | default(__nodemend_repair_state ~ '/scratch') }}"
