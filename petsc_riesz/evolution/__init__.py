"""From a Problem to its Result, through TS, SNES and KSP."""
