"""What touches a driver: programs, buffers, checks and the launcher."""
