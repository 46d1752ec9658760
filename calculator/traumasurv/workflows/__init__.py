"""Each use case, once, for the command line, the window and the library."""
