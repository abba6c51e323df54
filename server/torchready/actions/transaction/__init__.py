"""Changing an environment's packages, and the project's files with them, completely or not at all.

The installer only ever writes to a work folder: it downloads there, and installs there. The environment itself is
changed by renames alone, which a journal records first, so they can be undone after any failure. `execute` has the
entry points that change an environment, and `inspection` has those that only read it.
"""
