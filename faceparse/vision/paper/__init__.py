"""The detector as the papers describe it: Viola-Jones proposals and HOG parts."""
