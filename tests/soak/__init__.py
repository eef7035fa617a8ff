"""Long runs under random faults, and the checker that reads their history."""
