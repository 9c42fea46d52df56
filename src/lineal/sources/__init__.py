"""Where rows live. A source sums a task over its blocks of rows."""
