"""Write a photo or a video again in its own format, with its pixels altered and nothing else of the original's."""
