"""The operator in space on this rank's points: its terms, its edges, and what lies outside."""
