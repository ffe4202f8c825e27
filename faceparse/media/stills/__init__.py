"""Photos, scans and camera raw files."""
