"""Bytes to feature rows, and results to bytes."""
