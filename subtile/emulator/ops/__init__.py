"""What each instruction does. A module per family turns disassembled text into an `Operation`."""
