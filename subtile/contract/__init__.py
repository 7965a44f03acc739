"""What the generator and the runtime agree on: a solution, its arguments, its limits and its data layouts."""
