"""From A and B to the accumulators: the pipelined loop, and the tail loop for what it cannot take."""
