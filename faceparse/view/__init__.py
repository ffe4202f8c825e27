"""Overlays and the report."""
