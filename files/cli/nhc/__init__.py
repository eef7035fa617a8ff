"""Converts the config file of LBNL Node Health Check, without running any of it."""
