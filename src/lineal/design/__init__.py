"""How rows are stored. Each storage offers the same few products."""
