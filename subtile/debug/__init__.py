"""From a kernel's addresses to its files and lines, and the debugger. See docs/debugging.md."""
