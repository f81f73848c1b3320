"""Generation: slots, scheduling and the fast paths."""
