"""The packed layout and its scan: the quickest way to grow the commonest trees, on either device."""
