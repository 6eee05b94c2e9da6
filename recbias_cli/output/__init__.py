"""Terminal, CSV, LaTeX, Markdown, figures and HTML, all from the same tables."""
