"""From pictures to faces, tracks, shots and embeddings. Knows no files and no Ray."""
