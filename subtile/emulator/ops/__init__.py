"""What each instruction does. A module per family turns disassembled text into a `Runnable`."""
