"""Reads the files of the packages that bear on the GPU, to tell whether they will load."""
