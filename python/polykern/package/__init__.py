"""Kernel packages: starting one, building it, and turning its builds into a release."""
