"""What each statement of a script may read, change and do, on any of its paths.

The rules' interpreter reports only what it is sure of. The guard fix needs the opposite: all that may happen.
"""
