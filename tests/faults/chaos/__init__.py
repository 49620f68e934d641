"""A seeded run of tasks through worker processes under faults, and the checker of its history."""
