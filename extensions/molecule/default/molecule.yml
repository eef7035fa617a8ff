---
# The demo's story on real hosts: roles common, server, agent, client, storage and criu.
scenario:
  test_sequence: [converge, idempotence, side_effect, verify]
