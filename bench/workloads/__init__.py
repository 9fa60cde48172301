"""One module for each workload, found by its file name."""
