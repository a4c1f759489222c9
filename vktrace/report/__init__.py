"""Shows figures to people: text, Markdown, CSV, HTML, pictures and the viewer."""
