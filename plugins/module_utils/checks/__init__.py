"""Health checks, the gate that they feed, and the monitor that runs them."""
