"""The script analyser, with its rules and fixes. Other layers import only `api`.

See docs/development/script-analysis.md.
"""
