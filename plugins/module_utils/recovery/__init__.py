"""Removing what jobs leave behind. Each recovery observes, plans and applies."""
