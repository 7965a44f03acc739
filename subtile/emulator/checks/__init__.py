"""The checks that depend only on the path that a wave takes: hazards, guards and hardware bugs."""
