"""Settings, the plan and the pipeline. The command and the Python API both call it."""
