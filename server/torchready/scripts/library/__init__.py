"""Models of the functions and methods of libraries that bear on workers and devices."""
