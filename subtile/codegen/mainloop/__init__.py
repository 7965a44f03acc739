"""From A and B to the accumulators: the pipelined loop, and the guarded loop for what it cannot take."""
