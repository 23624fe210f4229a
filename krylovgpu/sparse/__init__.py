"""Work on sparsity patterns: orderings, blocks and matchings."""
