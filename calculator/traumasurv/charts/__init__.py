"""Chart widgets that render to the screen, PDF pages and image files."""
