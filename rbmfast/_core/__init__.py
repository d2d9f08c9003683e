"""The compiled loops. They trust their callers to have checked users' input."""
