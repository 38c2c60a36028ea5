"""What each device declares, and a short run that compares it with the reference interpreter."""
