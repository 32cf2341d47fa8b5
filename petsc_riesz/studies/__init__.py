"""Many solves of one problem: on several grids, or by several methods."""
