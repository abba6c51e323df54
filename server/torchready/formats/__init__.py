"""Text to pins and sources with spans, one module a format."""
