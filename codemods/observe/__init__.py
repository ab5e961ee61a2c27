"""What a run showed: logs, read into facts."""
