"""The rules, which only report. Each is one module, whose docstring is its page, and one row in `registry.py`."""
