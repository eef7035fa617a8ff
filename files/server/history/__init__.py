"""What the nodes measured and suffered, kept within bounds, and the report that is drawn from it."""
