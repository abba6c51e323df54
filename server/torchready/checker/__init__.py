"""Project, environment, machine and matrix in; a report out."""
