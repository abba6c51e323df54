"""The rules on scripts, one a file."""
