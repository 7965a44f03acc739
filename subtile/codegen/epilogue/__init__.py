"""From the accumulators to D: the operations between them, and the stores."""
