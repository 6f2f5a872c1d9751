"""What the rows of a sweep say: means, tests, ranks, tables and cautions."""
