"""The process that sees one attempt through on one node, whatever becomes of the agent."""
