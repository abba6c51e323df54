"""Fixes for the findings in a project's files: propose an edit, apply it in memory, and check again.

`propose` is the entry point. A fault of a line is mended by `lines`. A fault of the build goes to `search`, which
tries the solver's answers with `source_edits` and `pins`. `regression` rejects an edit that breaks anyone else.
"""
