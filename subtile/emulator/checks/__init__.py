"""The checks that need a record of what ran earlier: waits, hazards and races."""
