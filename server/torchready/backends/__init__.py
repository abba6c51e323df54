"""What torch computes on: one backend for each GPU vendor, and one for the CPU."""
