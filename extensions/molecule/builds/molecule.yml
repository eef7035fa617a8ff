---
# Roles openmpi, source_build and packages on a double of Open MPI's source, and the blcr role's refusal.
scenario:
  test_sequence: [converge, idempotence, verify]
