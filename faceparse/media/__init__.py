"""Files in, upright pictures with times out. The only importer of av and Pillow."""
