"""What a study or a posterior has shown, as frozen values: every number, verdict and note."""
