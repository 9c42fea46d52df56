"""From the arguments of a method to checked and encoded rows."""
