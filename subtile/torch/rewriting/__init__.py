"""Find GEMMs and fusions in a module's own code, whatever model it is part of.

A module's methods are compiled again from their source, with some expressions replaced by calls to `calls`:

    F.linear(x, self.weight)                  products   linear(self, "weight", x, self.weight)
    self.act(self.gate(x)) * self.up(x)       gates      gated(self, ..., x), or else the original
    self.q(x) ... self.k(x) ... self.v(x)     sharing    shared(self, ..., "q", x, ("k", "v")) ...

All else runs as it was written. Each replacement checks at every call that it still applies, and otherwise
does what the original would, so hooks, adapters and edits that come later still act.
`source` reads and compiles a function, `classes` makes the subclass that has the new methods, and `plan`
decides what one instance uses of them.
"""
