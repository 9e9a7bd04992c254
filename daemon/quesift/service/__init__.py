"""The daemon: its loop, checkpoints, saved state, metrics and health."""
