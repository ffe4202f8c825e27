"""Index every face in video and photo archives."""
