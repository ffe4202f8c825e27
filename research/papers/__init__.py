"""The two papers' calibration and experiments, which jobs/calibrate.py and jobs/papers.py run."""
