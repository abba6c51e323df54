"""The operating system, the GPUs and their driver."""
