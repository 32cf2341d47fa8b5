"""The parts of scripts/benchmark. Each section yields the rows of a table, headings first."""
