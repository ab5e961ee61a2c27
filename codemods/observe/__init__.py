"""What a run showed: crash logs and the probe's records, read into facts."""
