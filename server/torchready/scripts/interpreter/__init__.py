"""The abstract interpreter, which runs a script on what is known of its values."""
