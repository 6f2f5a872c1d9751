"""Training networks by Adam. ``docs/dev/network-training.md`` follows a step through these files."""
