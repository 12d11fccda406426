"""Plotly figures as plain JSON, text tables, and the self-contained HTML page that shows both."""
