"""The command-line front. Commands import their work lazily, so that --help is instant."""
