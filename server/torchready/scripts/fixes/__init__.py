"""The fixes for script findings."""
