"""Tile schedules: which work a workgroup does next, and where its sums go."""
