"""Python installations and environments, and the configuration of pip and uv."""
