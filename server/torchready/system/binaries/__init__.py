"""Readers of compiled libraries, which look at a few pages of a file and keep nothing open."""
